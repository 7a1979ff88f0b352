"""The schema of a cluster's site.yaml."""

from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, model_validator

from fastat.errors import FastatError
from fastat.values import Count, Positive, Strict, Whole


class Site(Strict):
    """cluster/slurm/site.yaml holds the values, and says what each means."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # accounts are often numbers

    account: str | None
    gpu_partition: str | None
    cpu_partition: str | None
    gpu_model: str | None
    sbatch: str | None
    gpus_per_node: Whole
    cpus_per_rank: Count
    ranks: Annotated[dict[str, Count], BeforeValidator(lambda value: value or {})]
    longest_job_minutes: Count
    warning_minutes: Count
    shard_minutes: Positive
    slowdown: Positive

    @model_validator(mode="after")
    def _feasible(self) -> Self:
        if self.longest_job_minutes <= self.warning_minutes + 1:  # SLURM may warn a minute early
            raise FastatError("longest_job_minutes must exceed warning_minutes + 1, or jobs stop as they start")
        return self

    def ranks_of(self, run: str) -> int:
        """The last pattern that matches the run's name decides."""
        return [1, *(count for pattern, count in self.ranks.items() if fnmatchcase(run, pattern))][-1]
