"""A black-box transfer attack: PGD on a surrogate, started by output-diversified sampling (Tashiro 2020)."""

import torch
from torch import Tensor

from fastat.attacks.hunt import Hunt
from fastat.attacks.losses import margin
from fastat.attacks.passes import Loss, by_row

DIVERSIFYING_STEPS = 2


def transfer(hunt: Hunt, *, steps: int, step: float, restarts: int) -> None:
    """Gradients come from the surrogate alone; the model only sees the end of each restart."""
    assert hunt.target.surrogate is not None
    ball, x, surrogate = hunt.target.ball, hunt.x, hunt.target.surrogate.cheap or hunt.target.surrogate.exact

    def climb(clean: Tensor, delta: Tensor, loss: Loss, count: int, size: float) -> Tensor:
        for _ in range(count):
            delta = ball.ascend(clean, delta, surrogate.gradient(clean + delta, loss)[1], size)
        return delta

    for _ in range(restarts):
        if len(left := hunt.left()) == 0:
            break
        direction = x.new_empty(len(x), hunt.target.classes).uniform_(-1, 1, generator=hunt.generator)[left]
        delta = ball.random_start(x, hunt.generator)[left]
        delta = climb(x[left], delta, by_row(torch.linalg.vecdot, direction), DIVERSIFYING_STEPS, ball.eps)
        hunt.submit(left, x[left] + climb(x[left], delta, by_row(margin, hunt.y[left]), steps, step))
