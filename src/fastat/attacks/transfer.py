"""A black-box transfer attack: PGD on a surrogate, started by output-diversified sampling (Tashiro 2020)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fastat.attacks.losses import margin, wrong
from fastat.attacks.pgd import Model
from fastat.threat import Ball

DIVERSIFYING_STEPS = 2


def transfer(
    model: Model,
    x: Tensor,
    y: Tensor,
    generator: torch.Generator,
    *,
    surrogate: Model,
    classes: int,
    ball: Ball,
    steps: int,
    step: float,
    restarts: int,
) -> Tensor:
    """Gradients come from `surrogate` alone; `model` only sees the end of each restart."""

    @torch.enable_grad()
    def climb(clean: Tensor, delta: Tensor, objective: Callable[[Tensor], Tensor], count: int, size: float) -> Tensor:
        for _ in range(count):
            point = (clean + delta).requires_grad_()
            (gradient,) = torch.autograd.grad(objective(surrogate(point)).sum(), point)
            delta = ball.ascend(clean, delta, gradient, size)
        return delta

    found = x.clone()
    left = torch.arange(len(x), device=x.device)
    for _ in range(restarts):
        if len(left) == 0:
            break
        clean, labels = x[left], y[left]
        direction = x.new_empty(len(x), classes).uniform_(-1, 1, generator=generator)[left]
        delta = climb(clean, ball.random_start(x, generator)[left], direction.mul, DIVERSIFYING_STEPS, ball.eps)
        found[left] = clean + climb(clean, delta, partial(margin, labels=labels), steps, step)
        left = left[~wrong(model(found[left]), labels)]
    return found
