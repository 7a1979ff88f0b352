"""Trainings and their results, read from disk and checked against each other."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from fastat.errors import FastatError
from fastat.formats.result import Result
from fastat.formats.run import (
    CHECKS_FILE,
    METRICS_FILE,
    RUN_FILE,
    SELECTION_FILE,
    Check,
    Epoch,
    Event,
    RunRecord,
    Selection,
)
from fastat.formats.study import Evaluation, Seed
from fastat.formats.weights import IMPORTED


@dataclass
class Run:
    """One training. Its results are keyed by checkpoint and radius; None stands for a checkpoint it never made."""

    record: RunRecord
    folder: Path
    results: dict[tuple[str, float], Result | None] = field(default_factory=dict)

    @classmethod
    def load(cls, seed: Seed) -> Self:
        """A published run with all its results."""
        folder = Path(seed.folder)
        record = RunRecord.read(folder / RUN_FILE)
        if record.id != seed.run:
            raise FastatError(f"{folder} holds run {record.id}, not run {seed.run}")
        return cls(record, folder, {(item.checkpoint, item.eps): read_result(seed, item) for item in seed.evaluations})

    @cached_property
    def epochs(self) -> list[Epoch]:
        return Epoch.read_lines(self.folder / METRICS_FILE)

    @cached_property
    def checks(self) -> list[Check]:
        return Check.read_lines(self.folder / CHECKS_FILE)

    @property
    def seed(self) -> int:
        return self.record.settings["seed"]

    @property
    def imported(self) -> bool:
        """Whether it was trained elsewhere. Its record then says nothing about that training."""
        return self.record.method == IMPORTED

    @property
    def miniature(self) -> bool:
        return bool(self.record.settings.get("miniature")) or any(result.miniature for result in self.measured)

    @property
    def measured(self) -> list[Result]:
        return [result for result in self.results.values() if result]

    @property
    def hardware(self) -> str:
        if self.imported:
            return ""
        hardware = self.record.hardware
        ranks = f"{hardware.ranks} × " if hardware.ranks > 1 else ""
        return f"{ranks}{' and '.join(hardware.names)}, {hardware.precision}"

    def first(self, kind: str) -> Event | None:
        return next((event for event in self.record.events if event.kind == kind), None)

    def collapsed_at(self, checkpoint: str) -> bool:
        """Whether the checkpoint was taken during the collapse in which the run ended."""
        collapse = self.record.collapse
        return collapse is not None and self.record.candidates[checkpoint].step >= collapse.step


def read_result(seed: Seed, evaluation: Evaluation) -> Result | None:
    """A result, once it is shown to belong to the weights that the run's folder holds now."""
    path, name = Path(evaluation.file), evaluation.checkpoint
    selection = Selection.read(Path(seed.folder) / SELECTION_FILE)
    selected = selection.checkpoints.get(name)
    result = Result.read_if_present(path)
    if result is None:
        current = selected is None
    else:
        run = result.weights.run
        same_run = run is not None and run.id == selection.run == seed.run
        current = same_run and selected is not None and result.weights.digest == selected.digest
    if not current:
        raise FastatError(f"{path} is not a result of the '{name}' weights in {seed.folder}; delete it and run again")
    if result and result.eps != evaluation.eps:
        raise FastatError(f"{path} has radius {result.eps}, not {evaluation.eps}; delete it and run again")
    return result


def input_files(seed: Seed, folder: Path) -> list[Path]:
    """Every file that reports read of a run, which lies in `folder`."""
    records = [folder / name for name in (RUN_FILE, METRICS_FILE, CHECKS_FILE, SELECTION_FILE)]
    return records + [Path(evaluation.file) for evaluation in seed.evaluations]


def content_digest(paths: Iterable[Path]) -> str:
    """A hash of what the files hold. A file may be missing."""
    total = hashlib.sha256()
    for path in paths:
        total.update(hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b"missing")
    return total.hexdigest()[:16]
