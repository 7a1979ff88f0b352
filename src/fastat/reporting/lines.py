"""The numbers of a table: which seeds are averaged, which stand apart, and what was published."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from fastat.formats.result import CLEAN, WORST_CASE, Result
from fastat.reporting import published
from fastat.reporting.published import TIME
from fastat.reporting.runs import Run
from fastat.reporting.study import Group, Study


@dataclass(frozen=True)
class Stat:
    """A mean, with the sample standard deviation if there are several values."""

    mean: float
    std: float | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Sequence[float], notes: Sequence[str] = ()) -> Self:
        std = statistics.stdev(values) if len(values) > 1 else None
        return cls(statistics.fmean(values), std, tuple(dict.fromkeys(notes)))


@dataclass
class Line:
    """One checkpoint of one row at one radius. Accuracies are in percent."""

    kind: Literal["measured", "collapsed", "absent", "published"]
    group: Group
    checkpoint: str
    eps: float
    runs: list[Run] = field(default_factory=list)
    stats: dict[str, Stat] = field(default_factory=dict)  # by attack, and TIME

    @property
    def results(self) -> list[Result]:
        return [result for run in self.runs if (result := run.results[self.checkpoint, self.eps])]


def metrics(study: Study) -> list[str]:
    """The accuracies that a study reports."""
    return [CLEAN, *study.manifest.attacks, WORST_CASE]


def our_lines(study: Study, group: Group, checkpoint: str, eps: float) -> Iterator[Line]:
    """The mean of the sound seeds, then each collapsed seed alone, then the seeds that lack the checkpoint."""
    runs = [run for run in group.runs if (checkpoint, eps) in run.results]
    present = [run for run in runs if run.results[checkpoint, eps]]
    if sound := [run for run in present if not run.collapsed_at(checkpoint)]:
        yield _measure(study, Line("measured", group, checkpoint, eps, sound))
    for run in present:
        if run.collapsed_at(checkpoint):
            yield _measure(study, Line("collapsed", group, checkpoint, eps, [run]))
    if absent := [run for run in runs if not run.results[checkpoint, eps]]:
        yield Line("absent", group, checkpoint, eps, absent)


def published_lines(study: Study, group: Group, eps: float, values: Sequence[published.Value]) -> list[Line]:
    """The paper's lines for the study's checkpoints; if it has none of them, those that it has."""
    lines: dict[str, Line] = {}
    for value in values:
        if value.metric in metrics(study):
            line = lines.setdefault(value.checkpoint, Line("published", group, value.checkpoint, eps))
            line.stats[value.metric] = _quote(value)
    shown = [line for line in lines.values() if line.checkpoint in study.manifest.checkpoints] or list(lines.values())
    for line in shown:
        line.stats |= {value.metric: _quote(value) for value in values if value.metric == TIME}
    return shown


def _measure(study: Study, line: Line) -> Line:
    results = line.results
    for metric in metrics(study):
        if all(metric in result.accuracy for result in results):
            notes = [note for result in results for note in _attack_notes(study, result, metric)]
            line.stats[metric] = Stat.of([100 * result.accuracy[metric] for result in results], notes)
    if not line.group.imported:
        line.stats[TIME] = Stat.of([run.record.train_seconds for run in line.runs])
    return line


def _attack_notes(study: Study, result: Result, metric: str) -> Iterator[str]:
    if note := result.attacks.get(metric, {}).get("note"):
        yield f"{metric}: {note}"
    if metric == WORST_CASE:  # the counts differ by seed, and would make a footnote each
        yield from (warning.partition(":")[0] + "." for warning in result.warnings)
    attacks = [name for name in result.accuracy if name not in (CLEAN, WORST_CASE)]
    if metric == WORST_CASE and set(attacks) != set(study.manifest.attacks):
        yield f"The worst case is over {', '.join(attacks) or 'no attack'}."


def _quote(value: published.Value) -> Stat:
    return Stat(value.mean, value.std, (f"Published figure: {value.note}.",) if value.note else ())
