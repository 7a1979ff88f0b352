"""Muon (Jordan 2024): momentum whose singular values are all set to about 1."""

from collections import defaultdict

import torch
from torch import Tensor

from fastat.hardware import DTYPES, fastest_precision
from fastat.training.rule import Rule

ITERATIONS = 5
POLYNOMIAL = 3.4445, -4.7750, 2.0315  # of x, x³ and x⁵: it drives each value in (0, 1] to between 0.7 and 1.2


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """By Newton-Schulz iteration, for a batch of matrices."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-30)).to(dtype)
    first, third, fifth = POLYNOMIAL
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x.to(matrices.dtype)


class Muon(Rule):
    """Each weight turns by about its rate, in radians, and keeps its norm: before a BatchNorm only direction counts."""

    def step(self, lr: Tensor, momentum: Tensor | float, overflow: Tensor | None) -> None:
        assert self.settings.muon is not None
        rate = lr * (self.settings.muon / self.settings.lr)
        reduced = self.settings.precision != "fp32" and fastest_precision(lr.device) == "bf16"
        alike = defaultdict(list)
        for weight, velocity in zip(self.weights, self.velocities, strict=True):
            if weight.grad is not None:
                alike[weight.shape].append((weight, weight.grad, velocity))
        for shape, group in alike.items():
            weights, gradients, velocities = (torch.stack(column).flatten(2) for column in zip(*group, strict=True))
            moving = momentum * velocities + gradients
            direction = orthogonalise(gradients + momentum * moving, DTYPES["bf16" if reduced else "fp32"])
            norms = weights.norm(dim=(1, 2), keepdim=True)
            moved = weights - direction * (rate * norms / min(direction.shape[1:]) ** 0.5)
            moved *= norms / moved.norm(dim=(1, 2), keepdim=True).clamp_min(1e-30)
            if overflow is not None:
                moved, moving = torch.where(overflow > 0, weights, moved), torch.where(overflow > 0, velocities, moving)
            torch._foreach_copy_([weight for weight, _, _ in group], moved.view(-1, *shape).unbind())
            torch._foreach_copy_([velocity for _, _, velocity in group], moving.view(-1, *shape).unbind())
