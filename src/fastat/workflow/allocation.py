"""What a job asks of SLURM."""

import math

from fastat.workflow.cost import CORE_RATE, Cost
from fastat.workflow.jobs import Allocation
from fastat.workflow.site import Site

MARGIN = 2  # times the estimate
START_MINUTES = 10


def allocate(cost: Cost, site: Site, *, ranks: int = 1, parts: int = 1) -> Allocation:
    """For `ranks` processes that together do one of the cost's `parts`."""
    gpus = ranks if _on_gpu(cost, site) else 0
    per_node = max(count for count in range(1, site.gpus_per_node + 1) if ranks % count == 0) if gpus else ranks
    nodes, grace = ranks // per_node, 60 * site.warning_minutes
    wanted = math.ceil(MARGIN * _minutes(cost, site) / ranks / parts) + START_MINUTES + site.warning_minutes
    cpus = per_node * _cores(cost, site)
    options = [f"--signal=URG@{grace}"]  # the one signal that Snakemake's wrappers survive
    resources: dict[str, int | str | None] = {
        "slurm_account": site.account,
        "slurm_partition": site.gpu_partition if gpus else site.cpu_partition,
        "runtime": min(wanted, site.longest_job_minutes),
        "mem_mb": per_node * cost.memory_mb,
        "nodes": nodes,
        "cpus_per_task": cpus,
    }
    if gpus:  # without tasks_per_gpu=0, SLURM may start the command once for each GPU
        resources |= {"gpu": gpus, "gpu_model": site.gpu_model, "tasks_per_gpu": 0}
    if nodes > 1:  # with `mpi`, the plugin leaves srun to the job's command
        resources |= {"mpi": "srun", "tasks": nodes}
        options += ["--ntasks-per-node=1", f"--gpus-per-node={':'.join(filter(None, [site.gpu_model, str(per_node)]))}"]
    resources["slurm_extra"] = " ".join(filter(None, [*options, site.sbatch]))
    given = {name: value for name, value in resources.items() if value is not None}
    return Allocation(ranks=ranks, nodes=nodes, gpus=gpus, cpus=cpus, grace_seconds=grace, resources=given)


def shard_count(cost: Cost, site: Site) -> int:
    return min(math.ceil(_minutes(cost, site) / site.shard_minutes), cost.chunks)


def _on_gpu(cost: Cost, site: Site) -> bool:
    return site.gpus_per_node > 0 and not cost.light


def _cores(cost: Cost, site: Site) -> int:
    return 1 if cost.light else site.cpus_per_rank


def _minutes(cost: Cost, site: Site) -> float:
    """For one process."""
    return site.slowdown * cost.minutes(cost.gpu_rate if _on_gpu(cost, site) else CORE_RATE * _cores(cost, site))
