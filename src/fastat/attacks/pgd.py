"""Projected gradient descent, as an evaluation attack."""

from collections.abc import Callable

import torch
from torch import Tensor

from fastat.attacks.losses import cross_entropy, wrong
from fastat.threat import Ball

Model = Callable[[Tensor], Tensor]


@torch.enable_grad()
def pgd(
    model: Model,
    x: Tensor,
    y: Tensor,
    generator: torch.Generator,
    *,
    ball: Ball,
    steps: int,
    step: float,
    restarts: int = 1,
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy,
    random_start: bool = True,
) -> Tensor:
    """For each image, the first misclassified point on any path; failing that, the end of its last path.

    A fooled image leaves the batch, so further steps or restarts can only lower accuracy.
    """
    found = x.clone()
    left = torch.arange(len(x), device=x.device)
    for _ in range(restarts):
        delta = (ball.random_start(x, generator) if random_start else torch.zeros_like(x))[left]
        for done in range(steps + 1):
            if len(left) == 0:
                return found
            clean, labels = x[left], y[left]
            point = (clean + delta).requires_grad_(done < steps)
            logits = model(point)
            found[left] = point.detach()
            holds = ~wrong(logits, labels)
            if done < steps:
                (gradient,) = torch.autograd.grad(loss(logits, labels).sum(), point)
                delta = ball.ascend(clean, delta, gradient, step)[holds]
            left = left[holds]
    return found
