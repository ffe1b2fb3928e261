# Snakemake reads this in every run, also beside another profile.
rerun-incomplete: true
# A fingerprint in the name of each output already covers its code, settings and inputs.
rerun-triggers: [mtime]
