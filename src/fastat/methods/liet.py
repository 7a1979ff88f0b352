"""Label information elimination training."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from fastat.methods.fgsm import FgsmRs
from fastat.methods.toolkit.context import Batch, Context
from fastat.threat import box
from fastat.values import Count, NonNegative, Positive, Share

GREY = 0.5
NOISY = 0.1, 0.5  # the least and the greatest share of a start that is replaced by noise


class Liet(FgsmRs, capturable=True):
    """One step from a noisy pattern of the image's class, found on a grey image (Pan 2025)."""

    recipe: ClassVar[str] = "fastat-benchmark"

    step_ratio: Positive = 1.0
    confidence: Share = 0.4
    regulariser: NonNegative = 100.0  # reached in the last epoch
    refresh_every: Count = 20  # batches, counted within each epoch

    def setup(self, ctx: Context) -> None:
        ctx.shared["patterns"] = torch.zeros(ctx.classes, *ctx.shape, device=ctx.device)

    def phase(self, ctx: Context) -> str:
        return "reuse" if ctx.clock.batch % self.refresh_every else "refresh"

    def dials(self, ctx: Context) -> dict[str, float]:
        return {"ramp": (ctx.clock.epoch + 1) / ctx.clock.epochs}

    def loss(self, logits: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        """The other classes' share of the target is spread at random, anew in every call."""
        others = torch.rand_like(logits).add_(torch.finfo(logits.dtype).eps).scatter_(1, y[:, None], 0)
        target = ((1 - self.confidence) * others / others.sum(1, keepdim=True)).scatter_(1, y[:, None], self.confidence)
        return functional.cross_entropy(logits, target, reduction=reduction)

    def refresh(self, ctx: Context, batch: Batch) -> None:
        classes = torch.arange(ctx.classes, device=ctx.device).split(ctx.batch_size)
        for y, patterns in zip(classes, ctx.shared["patterns"].split(ctx.batch_size), strict=True):
            grey = torch.full_like(patterns, GREY).requires_grad_()
            gradient = ctx.net.gradient(self.loss(ctx.net.inference(grey), y), grey)
            patterns.copy_(ctx.common(batch, ctx.ball.eps * gradient.sign()))

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        x, (noisy, coin) = batch.x, ctx.common(batch, torch.rand(2, device=ctx.device))
        if ctx.phase == "refresh":
            self.refresh(ctx, batch)
        replaced = torch.rand_like(x) < NOISY[0] + noisy * (NOISY[1] - NOISY[0])
        eta = torch.where(replaced, ctx.ball.uniform(x), ctx.shared["patterns"].index_select(0, batch.y))
        return box(x, torch.where(coin < 0.5, -eta, eta))

    def gap(self, ctx: Context, logits: Tensor, start_logits: Tensor) -> Tensor:
        """The Jensen-Shannon divergence, ramped up."""
        pair = torch.stack([logits, start_logits]).log_softmax(2)
        middle = pair[0].logaddexp(pair[1]) - math.log(2)
        return ctx.dials["ramp"] * (pair.exp() * (pair - middle)).sum(2).mean()
