"""TRADES."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import Count, NonNegative, Positive

JITTER = 0.001  # the deviation of the start; at the image itself the divergence has no gradient


class Trades(Method, capturable=True):
    """The clean loss, plus the largest divergence of the outputs that PGD finds (Zhang 2019)."""

    recipe: ClassVar[str] = "zhang"
    leaves_pixel_range: ClassVar[bool] = True  # the start is not clipped

    steps: Count = 10
    step_ratio: Positive = 0.007 / 0.031  # step size over eps
    regulariser: NonNegative = 6.0

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, delta = batch.x, JITTER * torch.randn_like(batch.x)
        with torch.no_grad():
            reference = ctx.net.inference(x)
        for _ in range(self.steps):
            gradient = ctx.net.gradient(_divergence(reference, ctx.net.inference(x + delta.requires_grad_())), delta)
            delta = ctx.ball.ascend(x, delta.detach(), gradient, self.step_ratio * ctx.ball.eps)
        clean, logits = ctx.net(x), ctx.net(x + delta)
        return Step(self.loss(clean, batch.y) + self.regulariser * _divergence(clean, logits), delta, logits)


def _divergence(clean: Tensor, perturbed: Tensor) -> Tensor:
    """KL(clean ‖ perturbed), from logits."""
    return functional.kl_div(perturbed.log_softmax(1), clean.log_softmax(1), reduction="batchmean", log_target=True)
