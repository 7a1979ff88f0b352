"""FGSM with gradient alignment."""

from typing import ClassVar

import torch

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import NonNegative


class FgsmGa(Method):
    """FGSM, with gradients kept aligned across the ball (GradAlign, Andriushchenko 2020)."""

    leaves_pixel_range: ClassVar[bool] = True  # the random point is not clipped

    regulariser: NonNegative | None = None  # if unset, 0.2 at 8/255 and ten times more for each further 8/255

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, eps = batch.x, ctx.ball.eps
        weight = 0.02 * 10 ** (255 * eps / 8) if self.regulariser is None else self.regulariser
        at_image = self.loss_gradient(ctx, batch, torch.zeros_like(x))
        nearby = self.loss_gradient(ctx, batch, ctx.ball.uniform(x), graph=True)
        pair = torch.stack([at_image, nearby]).flatten(2)
        norms = pair.norm(dim=2, keepdim=True)
        counted = (norms > 0).all(0)[:, 0]
        units = pair / norms.where(norms > 0, 1)  # one by one: dividing by the product of two tiny norms overflows
        cosines = (units[0] * units[1]).sum(1)
        misalignment = ctx.whole(batch, (1 - cosines) * counted).sum() / ctx.whole(batch, counted * 1.0).sum().clamp(1)
        step = self.fit(ctx, batch, ctx.ball.project(x, eps * at_image.sign()))
        return step._replace(loss=step.loss + weight * misalignment)
