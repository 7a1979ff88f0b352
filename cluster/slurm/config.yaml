# The Snakemake profile. What differs between clusters is in site.yaml.
executor: slurm
configfile: site.yaml
jobs: 50 # queued or running at a time
local-cores: 2 # for preparing data, selecting weights and reporting, on the machine that runs Snakemake
keep-going: true
retries: 1 # counted from the last attempt that saved new work; never set it on a rule, which retries within a job
latency-wait: 60 # seconds for a shared file system to show a job's output
scheduler: greedy
slurm-requeue: true # after pre-emption or a node's failure
slurm-status-command: squeue # with sacct, Snakemake waits for ever on a cancelled job
slurm-logdir: logs/slurm
