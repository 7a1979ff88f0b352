"""Evaluate any model on tensors."""

import warnings
from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor, nn

from fastat.attacks.registry import DEFAULT_ATTACKS, parse_attacks
from fastat.data.splits import TensorSplit
from fastat.evaluation.chunks import chunks, longest_first, require_surrogate, under_attack
from fastat.evaluation.summary import Evaluation, summarise
from fastat.formats.result import Outcome
from fastat.progress import progress
from fastat.threat import DEFAULT_EPS, check_images
from fastat.values import parse_radius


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
    precision: str = "auto",
) -> Evaluation:
    """Attack `model` on its own device, and leave it as it was.

    `images` are NCHW, as uint8 or floats in [0, 1]; the model gets floats in [0, 1] and returns logits.
    `surrogate` is the model whose gradients the `transfer` attack uses.
    `precision="fp32"` searches wholly in fp32. Examples are verified by `model` in fp32 either way.
    """
    check_images(images, labels)
    radius, chosen = parse_radius(eps), parse_attacks(attacks)
    require_surrogate(chosen, surrogate)
    device = next(chain(model.parameters(), model.buffers(), [images])).device
    split = TensorSplit(images.detach(), labels.cpu().long())
    outcomes: dict[str, list[Outcome]] = {name: [] for name in chosen}
    examples: dict[str, list[Tensor]] = {name: [] for name in chosen if keep_examples}
    with (
        under_attack(model, surrogate, split, device, radius, precision) as target,
        progress("attacking", len(split) * len(chosen)) as advance,
    ):
        clean = torch.empty(len(split), dtype=torch.bool)  # a small tensor for each chunk would fragment the heap
        for chunk in chunks(target, split, seed):
            clean[chunk.indices] = chunk.correct.cpu()
            for name, attack in longest_first(chosen):
                made, outcome = chunk.attack(attack)
                outcomes[name].append(outcome)
                if keep_examples:
                    examples[name].append(made.examples.cpu())
                advance(len(made.robust))
        summary = summarise(target, split, seed, chosen, clean, outcomes)
    summary.examples.update({name: torch.cat(parts) for name, parts in examples.items()})
    for text in summary.warnings:
        warnings.warn(text, stacklevel=2)
    return summary
