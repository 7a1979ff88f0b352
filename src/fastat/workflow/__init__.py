"""From params.yaml to the jobs that Snakemake runs."""
