# Snakemake loads this by itself, also beside --profile.
cores: all
rerun-triggers: [mtime] # paths hash everything else
rerun-incomplete: true # jobs write atomically and resume
quiet: [rules, host]
