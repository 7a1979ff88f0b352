"""The model under attack, and the one rule for whether an image is broken."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from fastat.attacks.losses import wrong
from fastat.attacks.pgd import Model
from fastat.threat import Ball


def chunk_size(shape: tuple[int, ...]) -> int:
    """How many images are attacked together. It depends on their size alone, so results do not vary by machine."""
    pixels = shape[-2] * shape[-1]
    return 1000 if pixels <= 16**2 else 250 if pixels <= 32**2 else 100 if pixels <= 64**2 else 50


@dataclass(frozen=True)
class Target:
    model: Model  # fp32, in eval mode
    classes: int
    ball: Ball
    surrogate: Model | None = None

    @torch.no_grad()
    def correct(self, x: Tensor, y: Tensor) -> Tensor:
        return ~wrong(self.model(x), y)

    @torch.no_grad()
    def attempt(self, search: "Search", x: Tensor, y: Tensor, correct: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Attack the `correct` images, and return who is robust and an example for each.

        The search is not trusted: only a point inside the ball and the pixel range, which the model then
        misclassifies, breaks an image. Every other image is returned as it came.
        """
        robust, examples = correct.clone(), x.clone()
        attacked = correct.nonzero()[:, 0]
        if self.ball.eps > 0 and len(attacked) > 0:
            found = search(self, x[attacked], y[attacked], torch.Generator(x.device).manual_seed(seed))
            broken = self.ball.contains(x[attacked], found) & ~self.correct(found, y[attacked])
            robust[attacked[broken]] = False
            examples[attacked[broken]] = found[broken]
        return robust, examples


Search = Callable[[Target, Tensor, Tensor, torch.Generator], Tensor]
