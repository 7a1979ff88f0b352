"""The outcomes of all chunks, as one evaluation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fastat.attacks.registry import Attack
from fastat.attacks.target import Target
from fastat.data.splits import Split
from fastat.evaluation.checks import masking_warnings
from fastat.formats.result import CLEAN, WORST_CASE, Outcome
from fastat.stats import interval


@dataclass(frozen=True)
class Evaluation:
    accuracy: dict[str, float]  # fractions, by attack; "clean" and "worst-case" are always there
    interval: dict[str, tuple[float, float]]  # the same keys: 95%, over the choice of test images
    robust: dict[str, Tensor]  # the same keys; one bool per image
    attacks: dict[str, dict[str, Any]]  # each attack's norm, loss, steps, restarts, precision, seconds and tally
    warnings: list[str]  # signs of gradient masking
    eps: float
    examples: dict[str, Tensor] = field(default_factory=dict)  # if kept: the adversarial image, else the clean one


def summarise(
    target: Target,
    split: Split,
    seed: int,
    attacks: Mapping[str, Attack],
    correct: Tensor,
    outcomes: Mapping[str, Sequence[Outcome]],
) -> Evaluation:
    # An outcome from another machine may, by rounding, call an image robust that is misclassified here.
    robust = {CLEAN: correct} | {name: _flags(outcomes[name]) & correct for name in attacks}
    robust[WORST_CASE] = torch.stack(list(robust.values())).all(0)
    described = {name: _describe(attack, target, outcomes[name]) for name, attack in attacks.items()}
    return Evaluation(
        accuracy={name: int(flags.sum()) / len(flags) for name, flags in robust.items()},
        interval={name: interval(int(flags.sum()), len(flags)) for name, flags in robust.items()},
        robust=robust,
        attacks=described,
        warnings=masking_warnings(target, split, seed, attacks, robust, described),
        eps=target.ball.eps,
    )


def _flags(outcomes: Sequence[Outcome]) -> Tensor:
    return torch.tensor([bit == "1" for outcome in outcomes for bit in outcome.robust])


def _describe(attack: Attack, target: Target, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Chunks from different machines may differ in precision; all are named."""
    tally: Counter[str] = Counter()
    for outcome in outcomes:
        tally.update(outcome.tally)
    return {
        "norm": "Linf",
        **attack.describe(target),
        "precision": ", ".join(sorted({outcome.precision for outcome in outcomes})),
        "seconds": sum(outcome.seconds for outcome in outcomes),
        "tally": dict(tally),
    }
