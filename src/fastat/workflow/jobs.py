"""A job: one call of the command line, with what it needs and makes."""

from pathlib import Path
from typing import Literal

from fastat.files import digest
from fastat.formats.base import Document
from fastat.workflow import layout


class Job(Document):
    KIND = "job"

    rule: Literal["prepare", "train", "select", "evaluate"]
    makes: list[str]
    needs: list[str]
    rests_on: list[str] = []  # files without which its outputs do not count
    args: list[str]
    light: bool = True  # too small to gain from a second core

    @property
    def done(self) -> bool:
        return all(Path(path).exists() for path in self.makes + self.rests_on)

    @property
    def inputs(self) -> list[str]:
        """A finished job has none, so nothing can make Snakemake repeat it: its path says all that made it."""
        return [] if self.done else self.needs


def job_file(output: str) -> Path:
    """Where a job waits for its turn, safe from edits to params.yaml. `output` is the first file that it makes."""
    return layout.JOBS / f"{digest(output)}.json"
