"""N-FGSM: more noise, and no projection onto the ball."""

from typing import ClassVar

from torch import Tensor

from fastat.methods.fgsm import FgsmRs
from fastat.methods.toolkit.context import Batch, Context
from fastat.threat import box
from fastat.values import NonNegative, Positive


class NFgsm(FgsmRs, capturable=True):
    """One FGSM step from strong noise, not projected onto the ball (de Jorge 2022)."""

    recipe: ClassVar[str] = "triangle"

    step_ratio: Positive = 1.0
    noise_ratio: NonNegative = 2.0  # the noise's radius over eps

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return box(batch.x, self.noise_ratio * ctx.ball.uniform(batch.x))

    def move(self, ctx: Context, x: Tensor, eta: Tensor, gradient: Tensor) -> Tensor:
        return box(x, eta.add(gradient.sign(), alpha=self.step_ratio * ctx.ball.eps))
