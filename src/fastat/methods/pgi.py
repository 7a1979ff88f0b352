"""FGSM-PGI (Jia 2022): the single step starts from a prior made of earlier perturbations."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from fastat.methods.fgsm import FgsmRs, Trace
from fastat.methods.toolkit.context import Batch, Context
from fastat.threat import signs
from fastat.values import Count, NonNegative, Positive, Share


class PriorGuided(FgsmRs):
    leaves_pixel_range: ClassVar[bool] = True  # x + prior is not clipped

    step_ratio: Positive = 1.0
    confidence: Share = 0.6
    regulariser: NonNegative = 10.0
    equations: Literal["code", "paper"] = "code"  # the released code, or the equations as printed

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("equations") == "paper":
            return {"confidence": 1.0}
        return {"clip_norm": 10.0} if data == "tiny-imagenet" else {}

    def draw_prior(self, ctx: Context) -> None:
        if self.equations == "paper":
            ctx.memory["prior"].reset(ctx.ball.uniform)
        else:
            ctx.memory["prior"].reset(lambda like: ctx.ball.clip(self.step_ratio * ctx.ball.eps * signs(like)))

    def gap(self, ctx: Context, logits: Tensor, start_logits: Tensor) -> Tensor:
        return super().gap(ctx, logits, start_logits) * (logits.shape[1] if self.equations == "paper" else 1)


class FgsmBp(PriorGuided, capturable=True):
    """FGSM-PGI, starting from the previous batch's perturbations (Jia 2022)."""

    def setup(self, ctx: Context) -> None:
        ctx.remember("prior", per="row")

    def start_epoch(self, ctx: Context) -> None:
        if ctx.clock.epoch == 0:
            self.draw_prior(ctx)

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return ctx.memory["prior"][batch.row]

    def keep(self, ctx: Context, batch: Batch, trace: Trace) -> None:
        ctx.memory["prior"][batch.row] = trace.delta


class FgsmEp(PriorGuided, capturable=True):
    """FGSM-PGI, starting from each image's perturbation of the previous epoch (Jia 2022)."""

    reset_every: Count | None = 40  # epochs

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("equations") == "paper":
            return super().defaults(data, given) | {"reset_every": None}
        return super().defaults(data, given) | ({"reset_every": 10} if data in ("cifar100", "tiny-imagenet") else {})

    def setup(self, ctx: Context) -> None:
        ctx.remember("prior", per="image", holds="perturbations")

    def resets(self, ctx: Context) -> bool:
        return ctx.clock.epoch % (self.reset_every or ctx.clock.epochs) == 0

    def start_epoch(self, ctx: Context) -> None:
        if self.resets(ctx):
            self.draw_prior(ctx)

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return ctx.memory["prior"][batch.index]

    def keep(self, ctx: Context, batch: Batch, trace: Trace) -> None:
        ctx.memory["prior"][batch.index] = trace.delta


class FgsmMep(FgsmEp, capturable=True):
    """FGSM-PGI, with each image's prior driven by the momentum of all its earlier gradients (Jia 2022)."""

    decay: Share = 0.3

    def setup(self, ctx: Context) -> None:
        super().setup(ctx)
        ctx.remember("momentum", per="image", holds="gradients")

    def start_epoch(self, ctx: Context) -> None:
        super().start_epoch(ctx)
        if self.resets(ctx):
            ctx.memory["momentum"].reset(torch.zeros_like)

    def direction(self, ctx: Context, batch: Batch, trace: Trace) -> Tensor:
        """What this step adds to the momentum."""
        return trace.gradient.sign() if self.equations == "paper" else over_batch_norm(ctx, batch, trace.gradient)

    def keep(self, ctx: Context, batch: Batch, trace: Trace) -> None:
        momentum = self.decay * ctx.memory["momentum"][batch.index] + self.direction(ctx, batch, trace)
        ctx.memory["momentum"][batch.index] = momentum
        ctx.memory["prior"][batch.index] = self.move(ctx, batch.x, trace.eta, momentum)


def over_batch_norm(ctx: Context, batch: Batch, gradient: Tensor) -> Tensor:
    """`gradient` over its L1 norm, which is one scalar for the whole batch."""
    gradient = gradient * batch.share  # of the whole batch's mean loss
    norm = ctx.whole(batch, gradient.abs().sum((1, 2, 3))).sum()
    return gradient / norm.clamp_min(torch.finfo(norm.dtype).tiny)
