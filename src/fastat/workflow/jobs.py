"""A job: one call of the command line, with what it needs and makes."""

from pathlib import Path
from typing import Literal

from fastat.files import digest
from fastat.formats.base import Document, Record
from fastat.formats.run import RUN_FILE, RunRecord
from fastat.workflow import layout

# What an allocation may set, in the terms of Snakemake's SLURM executor plugin.
RESOURCES = (
    *("slurm_account", "slurm_partition", "slurm_extra", "runtime", "mem_mb", "nodes", "cpus_per_task"),
    *("gpu", "gpu_model", "tasks_per_gpu", "mpi", "tasks"),
)


class Allocation(Record):
    """A job's share of a cluster."""

    ranks: int
    nodes: int
    gpus: int  # in all
    cpus: int  # on each node
    grace_seconds: int  # from the scheduler's warning to the time limit
    resources: dict[str, int | str]


class Job(Document):
    KIND = "job"

    rule: Literal["prepare", "train", "select", "import", "evaluate", "evaluate_shard"]
    makes: list[str]
    needs: list[str]
    rests_on: list[str] = []  # files without which its outputs do not count
    args: list[str]
    threads: int | None = 1  # for each process; None takes the whole machine, so that its timings are its own
    allocation: Allocation | None = None  # without one, it runs where Snakemake does
    state: str | None = None  # the folder from which it resumes
    shard: tuple[int, int] = (0, 1)  # (i, n): it attacks every n-th chunk, from the i-th

    @property
    def done(self) -> bool:
        return all(Path(path).exists() for path in self.makes + self.rests_on)

    @property
    def inputs(self) -> list[str]:
        """A finished job has none, so nothing can make Snakemake repeat it: its path says all that made it."""
        return [] if self.done else self.needs

    @property
    def log(self) -> str:
        """Every attempt appends to it."""
        output = Path(self.makes[0])
        name = Path(output.parent.name)  # of the data or the run
        if self.rule == "evaluate":
            name = Path(output.parents[1].name, output.stem)
        elif self.rule == "evaluate_shard":
            name = output.relative_to(layout.SHARDS)
        return f"{layout.LOGS}/{self.rule}/{name}.log"

    def saved(self) -> int:
        """How much of its work would survive it: a training's steps, or an evaluation's chunks."""
        if self.state is None:
            return 0
        if self.rule == "train":
            record = Path(self.state, RUN_FILE)
            return RunRecord.read(record).step if record.exists() else 0
        first, stride = self.shard
        return sum(int(path.stem) % stride == first for path in Path(self.state).glob("*/[0-9]*.json"))


def job_file(output: str) -> Path:
    """Where a job waits for its turn, safe from edits to params.yaml. `output` is the first file that it makes."""
    return layout.JOBS / f"{digest(output)}.json"
