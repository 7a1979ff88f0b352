"""The model under attack, and the one rule for whether an image is broken."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fastat.attacks.fast_copy import FastCopy
from fastat.attacks.losses import wrong
from fastat.attacks.passes import Passes
from fastat.threat import Ball


def chunk_size(shape: tuple[int, ...]) -> int:
    """How many images are attacked together. It depends on their size alone, so results do not vary by machine."""
    pixels = shape[-2] * shape[-1]
    return 1000 if pixels <= 16**2 else 250 if pixels <= 32**2 else 100 if pixels <= 64**2 else 50


@dataclass(frozen=True)
class Target:
    model: Passes  # the user's own, in fp32 and eval mode: the only judge
    fast: FastCopy  # what attacks search with
    classes: int
    ball: Ball
    device: torch.device
    surrogate: FastCopy | None = None

    def correct(self, x: Tensor, y: Tensor) -> Tensor:
        return ~wrong(self.model(x), y)

    def breaks(self, x: Tensor, y: Tensor, points: Tensor) -> Tensor:
        """Whether each point lies inside its image's ball and the pixel range, and the model misclassifies it."""
        broken = self.ball.contains(x, points)
        if broken.any():
            broken[broken.clone()] = ~self.correct(points[broken], y[broken])
        return broken
