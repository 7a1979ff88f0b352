"""Paired tests between the lines of a table and those of one chosen row."""

from collections.abc import Sequence

from fastat.formats.result import WORST_CASE, Result
from fastat.reporting.lines import Line
from fastat.stats import Paired


def baseline_of(line: Line, lines: Sequence[Line], label: str) -> Line | None:
    """The line of row `label` with the same checkpoint, radius, backbone, test images and attacks.

    Imported weights have no such checkpoint and no known training radius, and meet the row's first line that fits.
    """

    def conditions(one: Line, other: Line) -> tuple[object, ...]:
        tested = [(result.data.fingerprint, result.indices, sorted(result.accuracy)) for result in one.results]
        imports = one.group.imported or other.group.imported
        model = one.group.setting["Backbone"] if imports else (one.checkpoint, one.group.setting)
        return model, one.eps, tested[0] if tested.count(tested[0]) == len(tested) else one

    if line.group.label == label or not line.results:
        return None
    candidates = (other for other in lines if other.kind == "measured" and other.group.label == label)
    return next((other for other in candidates if conditions(other, line) == conditions(line, other)), None)


def compare(line: Line, baseline: Line) -> tuple[float, float]:
    """The difference in worst-case accuracy, in points, and its p-value.

    Seeds are paired in order, and the shorter list starts again. A difference counts only as far as every pair shows
    it: p is the largest of theirs, and 1 if they point different ways.
    """
    ours, theirs = line.results, baseline.results
    pairs = [
        Paired.of(_survives(ours[number % len(ours)]), _survives(theirs[number % len(theirs)]))
        for number in range(max(len(ours), len(theirs)))
    ]
    agree = len({pair.first > pair.second for pair in pairs}) == 1
    difference = line.stats[WORST_CASE].mean - baseline.stats[WORST_CASE].mean
    return difference, max(pair.p for pair in pairs) if agree else 1.0


def _survives(result: Result) -> list[bool]:
    return [bit == "1" for bit in result.robust[WORST_CASE]]
