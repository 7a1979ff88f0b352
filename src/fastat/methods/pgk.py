"""FGSM-PGK: FGSM-MEP, steered by how well each batch's attack worked."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fastat.attacks.losses import wrong
from fastat.methods.fgsm import Trace
from fastat.methods.pgi import FgsmMep
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Step
from fastat.values import Count, NonNegative, Positive, Share

MANY_CLASSES = {"confidence": 0.8, "regulariser": 1.0, "decay": 0.1, "freeze_at": 0.9, "reset_every": 40}
FROZEN = 0.99999  # the average's decay at `freeze_at`; it soon reaches 1 beyond it


class FgsmPgk(FgsmMep, capturable=True):
    """FGSM-MEP whose momentum and weight average favour the batches that the attack fooled (Jia 2024)."""

    confidence: Share = 0.5
    regulariser: NonNegative = 5.6
    reset_every: Count | None = 10
    freeze_at: Positive = 0.82  # the survival rate from which a batch is all but left out of the average

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"average": 0.999} | (MANY_CLASSES if data in ("cifar100", "tiny-imagenet") else {})

    def survival(self, ctx: Context, batch: Batch, trace: Trace) -> Tensor:
        """The correct answers after the step, over those before it."""
        correct = ~torch.stack([wrong(trace.start_logits, batch.y), wrong(trace.logits, batch.y)], 1)
        before, after = ctx.whole(batch, correct.to(batch.x.dtype)).sum(0)
        return after / before.clamp_min(1)

    def direction(self, ctx: Context, batch: Batch, trace: Trace) -> Tensor:
        return (2 - self.survival(ctx, batch, trace)) * super().direction(ctx, batch, trace)

    def update(self, ctx: Context, batch: Batch, trace: Trace) -> Step:
        step = super().update(ctx, batch, trace)
        if ctx.average is None:
            return step
        relative = self.survival(ctx, batch, trace) / self.freeze_at
        return step._replace(average=(FROZEN * relative).clamp_max(1).masked_fill(relative < 1, ctx.average))
