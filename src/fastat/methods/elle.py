"""Efficient local linearity enforcement."""

from typing import ClassVar

import torch

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import NonNegative


class Elle(Method, capturable=True):
    """FGSM, with the loss kept linear between random points of the ball (Abad Rocamora 2024)."""

    recipe: ClassVar[str] = "triangle"
    leaves_pixel_range: ClassVar[bool] = True  # no point is clipped

    regulariser: NonNegative = 1000.0

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, y = batch.x, batch.y
        step = self.fit(ctx, batch, ctx.ball.eps * self.loss_gradient(ctx, batch, torch.zeros_like(x)).sign())
        a, b, t = x + ctx.ball.uniform(x), x + ctx.ball.uniform(x), torch.rand_like(x[:, 0, 0, 0])
        logits = ctx.net(torch.cat([a, b, a.lerp(b, t.view(-1, 1, 1, 1))]))
        at_a, at_b, between = self.loss(logits, y.repeat(3), "none").chunk(3)
        return step._replace(loss=step.loss + self.regulariser * (between - at_a.lerp(at_b, t)).square().mean())
