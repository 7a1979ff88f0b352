stages:
  workflow:
    cmd: snakemake
    always_changed: true # Snakemake alone decides what is stale
    params:
      - params.yaml:
    outs:
      - data:
          persist: true
      - runs:
          persist: true
      - results/curves.csv:
          cache: false
    metrics:
      - metrics:
          cache: false
plots:
  - val_pgd10:
      template: workflow/dvc-curves.json
      x: epoch
      y:
        results/curves.csv: val_pgd10
  - attack_success:
      template: workflow/dvc-curves.json
      x: epoch
      y:
        results/curves.csv: attack_success
