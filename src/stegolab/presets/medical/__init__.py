"""The medical study: MI-STEG on scan slices. No output names a patient, or a path that may contain a name."""
