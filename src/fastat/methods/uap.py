"""FGSM-UAP: one prior for all images."""

from typing import ClassVar

import torch
from torch import Tensor

from fastat.methods.fgsm import FgsmRs, Trace
from fastat.methods.pgi import over_batch_norm
from fastat.methods.toolkit.context import Batch, Context
from fastat.threat import signs
from fastat.values import NonNegative, Positive, Share


class FgsmUap(FgsmRs, capturable=True):
    """FGSM-PGI, starting from one universal perturbation that follows the momentum of all gradients (Pan 2024)."""

    recipe: ClassVar[str] = "fastat-benchmark"

    step_ratio: Positive = 1.0
    confidence: Share = 0.64
    regulariser: NonNegative = 10.0
    decay: Share = 0.3
    prior_ratio: Positive = 1.25  # the universal perturbation's radius and step, over eps

    def setup(self, ctx: Context) -> None:
        ctx.shared |= {name: torch.zeros(ctx.shape, device=ctx.device) for name in ("prior", "momentum")}

    def start_epoch(self, ctx: Context) -> None:
        if ctx.clock.epoch == 0:
            ctx.shared["prior"].copy_(self.prior_ratio * ctx.ball.eps * signs(ctx.shared["prior"]))

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return ctx.ball.project(batch.x, ctx.shared["prior"].expand_as(batch.x))

    def keep(self, ctx: Context, batch: Batch, trace: Trace) -> None:
        radius = self.prior_ratio * ctx.ball.eps
        mean = ctx.sum_ranks(over_batch_norm(ctx, batch, trace.gradient).sum(0)) / batch.size
        momentum = ctx.shared["momentum"].mul_(self.decay).add_(mean)
        ctx.shared["prior"].add_(momentum.sign(), alpha=radius).clamp_(-radius, radius)
