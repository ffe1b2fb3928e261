"""The feature-selection study."""
