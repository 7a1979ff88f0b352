"""Intervals and paired tests for per-image outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

LEVEL = 0.95


def interval(successes: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) 95% interval of a proportion."""
    from scipy.special import betaincinv

    def lowest(count: int) -> float:
        return float(betaincinv(count, trials - count + 1, (1 - LEVEL) / 2)) if count else 0.0

    return lowest(successes), 1 - lowest(trials - successes)


class Paired(NamedTuple):
    """Two outcomes on the same images: how many only the first survives, and how many only the second."""

    first: int
    second: int

    @classmethod
    def of(cls, first: Sequence[bool], second: Sequence[bool]) -> "Paired":
        pairs = list(zip(first, second, strict=True))
        return cls(pairs.count((True, False)), pairs.count((False, True)))

    @property
    def p(self) -> float:
        """McNemar's exact two-sided test."""
        from scipy.special import bdtr

        return min(2 * float(bdtr(min(self), sum(self), 0.5)), 1.0)
