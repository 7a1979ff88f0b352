"""`screen`: short attacks on every likely class, and long ones only where those came near."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fastat.attacks.autoattack import STANDARD, apgd, autoattack, draw_seed
from fastat.attacks.hunt import Hunt, Oracle
from fastat.attacks.losses import margin, margins, targeted_margin
from fastat.attacks.masking import probe
from fastat.attacks.passes import by_row
from fastat.attacks.pgd import walk
from fastat.attacks.target import chunk_size

# Step sizes, in radii.
OPENING = (1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 8, 1 / 8)  # after a first step of 1
SHORT = (1, 1 / 2, 1 / 4, 1 / 8)
MEDIUM = tuple(0.5 ** (step / 5) for step in range(20))

# Progress is the share of a class's clean margin that has been made up. So much of it earns a further run.
FOR_MEDIUM = 0.6
FOR_APGD = (0.85, 0.93, 0.97)

# An image is rough if the opening gains outside this multiple of what the clean gradient promised,
SMOOTH_GAIN = 0.4, 3.0
SURPRISE = 0.25  # or if later runs add this much progress to the short ones.
ROUGH_SHARE = 0.25  # With so many of the survivors rough, none is trusted.


def screen(hunt: Hunt, *, steps: int, targets: int, queries: int) -> None:
    """Progress says how near an image is only where gradients are smooth. Elsewhere, all of AutoAttack runs."""
    ball, x, y = hunt.target.ball, hunt.x, hunt.y
    logits, gradient = hunt.target.fast.exact.gradient(x, loss := by_row(margin, y))
    clean = margins(logits, y)
    corner = ball.ascend(x, torch.zeros_like(x), gradient.nan_to_num(), ball.eps)
    promised = (corner * gradient).flatten(1).sum(1)

    opening = Oracle(hunt, hunt.left())
    walk(opening, corner, loss, OPENING)
    highest = opening.highest.maximum(clean)
    gain = (highest.amax(1) - clean.amax(1)) / promised

    def progress() -> Tensor:
        return (1 - highest / clean).nan_to_num(0)

    def run(pairs: Tensor, attack: Callable[[Oracle, Tensor], None]) -> None:
        """Attack the (image, class) pairs that are marked, the nearest first."""
        images, classes = (pairs & ~hunt.broken[:, None]).nonzero().unbind(1)
        for group in progress()[images, classes].argsort(descending=True, stable=True).split(chunk_size(x.shape)):
            if len(group) > 0:
                attack(oracle := Oracle(hunt, images[group]), classes[group])
                highest.scatter_reduce_(0, oracle.images[:, None].expand_as(oracle.highest), oracle.highest, "amax")

    def towards(oracle: Oracle, classes: Tensor, sizes: tuple[float, ...], noisy: bool) -> None:
        start = ball.random_start(oracle.x, hunt.generator) if noisy else torch.zeros_like(oracle.x)
        walk(oracle, start, by_row(targeted_margin, oracle.y, classes), sizes)

    run(_top(clean, min(targets, hunt.target.classes - 1)), partial(towards, sizes=SHORT, noisy=False))
    early = progress().amax(1)
    run((progress() > FOR_MEDIUM) | _top(highest, 1), partial(towards, sizes=MEDIUM, noisy=True))
    torch.default_generator.manual_seed(draw_seed(hunt))
    for enough in FOR_APGD:
        run(progress() > enough, lambda oracle, classes: apgd(oracle, steps, classes))

    left = hunt.left()
    smooth = (gain > SMOOTH_GAIN[0]) & (gain < SMOOTH_GAIN[1]) & (progress().amax(1) - early < SURPRISE)
    rough = left[~smooth[left]]
    if len(rough) > max(ROUGH_SHARE * len(left), 1) or probe(hunt):
        rough = left
    hunt.tally["escalated"] += len(rough)
    if len(rough) > 0:
        autoattack(hunt, rough, STANDARD, steps, targets, queries)


def _top(values: Tensor, count: int) -> Tensor:
    return torch.zeros_like(values, dtype=torch.bool).scatter_(1, values.topk(count).indices, True)
