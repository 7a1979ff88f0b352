"""FGSM with checkpoints along the step."""

import torch

from fastat.attacks.losses import wrong
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import Count, Positive


class FgsmCkpt(Method, capturable=True):
    """Train on the shortest part of the FGSM-RS step that fools the model (Kim 2021)."""

    step_ratio: Positive = 1.25  # step size over eps
    points: Count = 3  # along the step, its end included

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, y = batch.x, batch.y
        eta = ctx.ball.random_start(x).requires_grad_()
        noisy = ctx.net.inference(x + eta)
        gradient = ctx.net.gradient(self.loss(noisy, y), eta)
        with torch.no_grad():
            delta = ctx.ball.ascend(x, eta, gradient, self.step_ratio * ctx.ball.eps)
            scale = x.new_ones(len(x))
            for j in range(self.points - 1, 0, -1):
                scale.masked_fill_(wrong(ctx.net.inference(x + j / self.points * delta), y), j / self.points)
            scale.masked_fill_(wrong(noisy, y), 0)
        return self.fit(ctx, batch, scale.view(-1, 1, 1, 1) * delta)
