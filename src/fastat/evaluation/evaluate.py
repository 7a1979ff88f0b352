"""Evaluate any model on tensors."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from fastat.attacks.registry import DEFAULT_ATTACKS, parse_attacks
from fastat.data.splits import TensorSplit
from fastat.evaluation.chunks import accuracies, chunks, describe, require_surrogate, under_attack, with_worst_case
from fastat.formats.result import CLEAN
from fastat.progress import progress
from fastat.threat import DEFAULT_EPS, check_images
from fastat.values import parse_radius


@dataclass(frozen=True)
class Evaluation:
    accuracy: dict[str, float]  # fractions, by attack; "clean" and "worst-case" are always there
    robust: dict[str, Tensor]  # the same keys; one bool per image
    examples: dict[str, Tensor]  # by attack, if kept: the adversarial image where one was found, else the clean one
    attacks: dict[str, dict[str, Any]]  # each attack's norm, loss, steps, restarts, precision and seconds
    eps: float


def evaluate(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    *,
    eps: float | str = DEFAULT_EPS,
    attacks: Iterable[str] = DEFAULT_ATTACKS,
    seed: int = 0,
    keep_examples: bool = False,
    surrogate: nn.Module | None = None,
) -> Evaluation:
    """Attack `model` on its own device, and leave it as it was.

    `images` are NCHW, as uint8 or floats in [0, 1]; the model gets floats in [0, 1] and returns logits.
    `surrogate` is the model whose gradients the `transfer` attack uses.
    """
    check_images(images, labels)
    radius, chosen = parse_radius(eps), parse_attacks(attacks)
    require_surrogate(chosen, surrogate)
    device = next(chain(model.parameters(), model.buffers(), [images])).device
    split = TensorSplit(images.detach(), labels.cpu().long()).to(device)
    flags: dict[str, list[Tensor]] = {name: [] for name in (CLEAN, *chosen)}
    examples: dict[str, list[Tensor]] = {name: [] for name in chosen if keep_examples}
    seconds = dict.fromkeys(chosen, 0.0)
    with (
        under_attack(model, surrogate, split, device, radius) as target,
        progress("attacking", len(split) * len(chosen)) as advance,
    ):
        for chunk in chunks(target, split, seed):
            flags[CLEAN].append(chunk.correct.cpu())
            for name, attack in chosen.items():
                robust, found, taken = chunk.attack(attack)
                flags[name].append(robust.cpu())
                seconds[name] += taken
                if keep_examples:
                    examples[name].append(found.cpu())
                advance(len(robust))
    outcomes = with_worst_case({name: torch.cat(parts) for name, parts in flags.items()})
    return Evaluation(
        accuracy=accuracies(outcomes),
        robust=outcomes,
        examples={name: torch.cat(parts) for name, parts in examples.items()},
        attacks={name: describe(attack, target, seconds[name]) for name, attack in chosen.items()},
        eps=radius,
    )
