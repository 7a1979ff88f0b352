"""A job's command line."""

import socket
import sys

from fastat.workflow.jobs import Allocation, Job

FASTAT = [sys.executable, "-m", "fastat"]  # the one beside Snakemake, whatever is on the PATH


def command(job: Job) -> list[str]:
    args = ["evaluate" if job.rule == "evaluate_shard" else job.rule, *job.args]
    given = job.allocation
    if given is None:  # light jobs run many at a time, and would crowd a GPU
        return [*FASTAT, *args, *["--device", "cpu"] * (job.state is not None and job.threads == 1)]
    program = FASTAT if given.ranks == 1 else _torchrun(given)
    return [*program, *args, "--device", "cuda" if given.gpus else "cpu"]


def _torchrun(given: Allocation) -> list[str]:
    per_node = given.ranks // given.nodes
    # torchrun passes these signals on to its workers, and kills them when the time-out has passed.
    torchrun = ["env", f"TORCH_ELASTIC_SHUTDOWN_TIMEOUT={given.grace_seconds}"]
    torchrun += [sys.executable, "-m", "torch.distributed.run", "--signals-to-handle=SIGTERM,SIGINT,SIGHUP,SIGURG"]
    torchrun += [f"--nnodes={given.nodes}", f"--nproc-per-node={per_node}", "--rdzv-backend=c10d"]
    if given.nodes == 1:
        return [*torchrun, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", *FASTAT[1:]]
    srun = ["srun", f"--nodes={given.nodes}", f"--ntasks={given.nodes}", "--ntasks-per-node=1"]
    srun += [f"--cpus-per-task={given.cpus}", f"--gpus-per-node={per_node}"]
    return [*srun, *torchrun, f"--rdzv-endpoint={_meeting_point()}", *FASTAT[1:]]


def _meeting_point() -> str:
    """Inside a job, this is its first node, and a port that is free there."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"{socket.gethostname()}:{probe.getsockname()[1]}"
