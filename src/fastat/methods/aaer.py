"""Abnormal adversarial examples regularisation."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from torch import Tensor

from fastat.methods.fgsm import FgsmRs
from fastat.methods.nfgsm import NFgsm
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import NonNegative


class Aaer(Method, capturable=True):
    """A single step, with a penalty on the examples whose loss it lowered (Lin 2023)."""

    recipe: ClassVar[str] = "triangle"

    variant: Literal["n-fgsm", "fgsm-rs"] = "n-fgsm"  # the step
    fall_weight: NonNegative = 1.5  # of the fall in their loss
    shift_weight: NonNegative = 0.15  # of the shift in their logits, beyond that of the other examples

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"fall_weight": 2.5, "shift_weight": 1.5} if given.get("variant") == "fgsm-rs" else {}

    def step(self, ctx: Context, batch: Batch) -> Step:
        trace = (NFgsm if self.variant == "n-fgsm" else FgsmRs)(confidence=self.confidence).attack(ctx, batch)
        before, losses = trace.start_logits.detach(), self.loss(trace.logits, batch.y, "none")
        fall = ctx.whole(batch, self.loss(before, batch.y, "none") - losses)
        shift = ctx.whole(batch, (trace.logits - before).square().sum(1))
        abnormal = fall > 0
        excess = _mean(shift, abnormal) - _mean(shift.detach(), ~abnormal)
        penalty = self.fall_weight * _mean(fall, abnormal) + self.shift_weight * excess.relu()
        share = abnormal.sum() * ~abnormal.all() / batch.size
        return Step(losses.mean() + share * penalty, trace.delta, trace.logits)


def _mean(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp_min(1)
