"""The FastAdv family (Li 2020): FGSM-RS, with PGD when it collapses and at the end."""

from collections.abc import Mapping
from typing import Any, ClassVar

from fastat.methods.fgsm import FgsmAt, FgsmRs
from fastat.methods.pgd import PgdAt
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import Count, Share


class FastAdv(FgsmRs, capturable=True):
    """FGSM-RS on a short cyclic schedule (Li 2020)."""

    recipe: ClassVar[str] = "li-cyclic"


class FastAdvPlus(Method, capturable=True):
    """FGSM-RS that turns to PGD for a few batches whenever validation accuracy drops (Li 2020)."""

    recipe: ClassVar[str] = "li"
    checks: ClassVar[bool] = True

    check_every: Count = 20  # batches
    check_size: Count = 128  # validation images
    threshold: Share = 0.1  # the drop between two checks that calls for PGD
    random_start: bool = True  # of the single step

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"threshold": 0.05} if data in ("cifar100", "tiny-imagenet") else {}

    def setup(self, ctx: Context) -> None:
        ctx.notes.update(previous=0.0, current=0.0)

    def phase(self, ctx: Context) -> str:
        return "pgd" if ctx.notes["previous"] > ctx.notes["current"] + self.threshold else "fgsm"

    def step(self, ctx: Context, batch: Batch) -> Step:
        kind = PgdAt if ctx.phase == "pgd" else FgsmRs if self.random_start else FgsmAt
        return kind(confidence=self.confidence).step(ctx, batch)

    def after_batch(self, ctx: Context) -> None:
        if ctx.clock.step % self.check_every == 0:
            ctx.notes.update(previous=ctx.notes["current"], current=ctx.check(self.check_size))


class FastAdvW(FastAdvPlus, capturable=True):
    """FastAdv+ as a warm-up, then PGD training (Li 2020)."""

    def phase(self, ctx: Context) -> str:
        return "pgd" if ctx.clock.step >= ctx.clock.switch else super().phase(ctx)

    def after_batch(self, ctx: Context) -> None:
        if ctx.clock.step < ctx.clock.switch:
            super().after_batch(ctx)

    def selectable(self, ctx: Context) -> bool:
        return ctx.clock.step > ctx.clock.switch
