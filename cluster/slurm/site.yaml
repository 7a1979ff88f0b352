# Your cluster. Nothing here changes a run's id. docs/cluster.md says more.
site:
  account: # empty: your default
  gpu_partition: # empty: the cluster's default
  cpu_partition:
  gpu_model: # such as a100; set it if the partition mixes generations
  sbatch: # further options for every job, such as --mail-type=FAIL

  gpus_per_node: 4 # 0 for a cluster without GPUs
  cpus_per_rank: 8 # cores beside each GPU, or in its place

  ranks: # GPUs for a training run, by a pattern for its name: DATA-BACKBONE-METHOD-ID. Others get one.
    imagenet-*: 8

  longest_job_minutes: 1440 # longer work continues in further jobs
  warning_minutes: 5 # before its limit, a training job saves and stops
  shard_minutes: 360 # a longer evaluation is split over jobs of about this length
  slowdown: 1 # multiplies every estimate of time; 1 suits an A100
