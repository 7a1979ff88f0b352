"""Projected gradient descent, as an evaluation attack."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fastat.attacks.hunt import DOUBT, Hunt, Oracle
from fastat.attacks.passes import Loss, by_row


def walk(oracle: Oracle, delta: Tensor, loss: Loss, sizes: Sequence[float]) -> Tensor:
    """Take a signed step of each size, in radii. Returns how many of the path's points each row withstood."""
    ball, x, held = oracle.hunt.target.ball, oracle.x, torch.zeros_like(oracle.y)
    for size in *sizes, None:
        if not oracle.open.any():
            break
        _, gradient = oracle.ask(x + delta, None if size is None else loss)
        held += oracle.open
        if size is not None:
            delta = ball.ascend(x, delta, gradient.nan_to_num(), size * ball.eps)
    return held


def pgd(
    hunt: Hunt,
    *,
    steps: int,
    step: float,
    restarts: int,
    loss: Callable[[Tensor, Tensor], Tensor],
    random_start: bool,
    doubt: float = DOUBT,
) -> None:
    """An image is broken by the first misclassified point on any path, so more steps or restarts never break fewer.

    A path of fewer steps is the start of a longer one, and is read from it if that was walked before.
    """
    key = step, loss, random_start, doubt
    for restart in range(restarts):
        start = hunt.target.ball.random_start(hunt.x, hunt.generator) if random_start else torch.zeros_like(hunt.x)
        if restart == 0 and key in hunt.paths and hunt.paths[key][0] >= steps:
            _, held, found = hunt.paths[key]
            hunt.broken = held <= steps
            hunt.found[hunt.broken] = found[hunt.broken]
            continue
        oracle = Oracle(hunt, left := hunt.left(), doubt)
        held = walk(oracle, start[left], by_row(loss, oracle.y), [step / hunt.target.ball.eps] * steps)
        if restart == 0:
            hunt.paths[key] = steps, held, hunt.found.clone()
