"""Free adversarial training."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import Count


class FreeAt(Method, capturable=True):
    """Replay each batch; one backward pass updates both weights and perturbation (Shafahi 2019)."""

    replays: Count = 8

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"replays": 4} if data == "imagenet" else {}

    def setup(self, ctx: Context) -> None:
        ctx.remember("delta", per="row")

    def updates_per_batch(self) -> int:
        return self.replays

    def step(self, ctx: Context, batch: Batch) -> Step:
        delta = ctx.memory["delta"][batch.row].requires_grad_()
        point = (batch.x + delta).clamp(0, 1)
        logits = ctx.net(point)

        def advance(gradient: Tensor) -> None:
            ctx.memory["delta"][batch.row] = ctx.ball.clip(delta.detach() + ctx.ball.eps * gradient.sign())

        return Step(self.loss(logits, batch.y), point.detach() - batch.x, logits, also=(delta, advance))
