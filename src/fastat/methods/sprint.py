"""Sprint: the cheapest adversarial step, with a way back from a collapse. Its speed comes from its recipe."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from fastat.errors import within
from fastat.methods.fgsm import FgsmRs
from fastat.methods.pgd import PgdAt
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Step
from fastat.threat import DEFAULT_EPS, box, signs
from fastat.values import Count, Positive, parse_radius

FADING = 0.9  # of the healthy level at each check: accuracy may rightly fall while the radius climbs
COLLAPSED, HEALTHY = 1 / 2, 3 / 4  # shares of that level
STANDARD_ERRORS = 3  # a smaller fall may be the noise of one batch
RESCUE_STEPS = 4
LONG_STEPS_UP_TO = 10 / 255


class Sprint(FgsmRs, capturable=True):
    """One step to a corner of the ball, with Muon; after a collapse it goes back, and takes PGD steps (our own)."""

    recipe: ClassVar[str] = "sprint"
    checks: ClassVar[bool] = True

    step_ratio: Positive = 1.5
    check_every: Count = 100  # batches
    check_size: Count = 128  # validation images

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """A fall from a low accuracy shows only on more images. In a wide ball, a step beyond the radius collapses."""
        with within("eps"):
            eps = parse_radius(given.get("eps", DEFAULT_EPS))
        images = {"check_size": 512} if data in ("cifar100", "tiny-imagenet", "imagenet") else {}
        return images | ({"step_ratio": 1.0} if eps > LONG_STEPS_UP_TO else {})

    def setup(self, ctx: Context) -> None:
        ctx.notes.update(level=0.0, rescue_until=0, rescue_length=self.check_every)

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return box(batch.x, ctx.ball.eps / 2 * signs(batch.x))

    def phase(self, ctx: Context) -> str:
        return "pgd" if ctx.clock.step < ctx.notes["rescue_until"] else "fgsm"

    def step(self, ctx: Context, batch: Batch) -> Step:
        if ctx.phase == "pgd":
            return PgdAt(steps=RESCUE_STEPS, step_ratio=1 / 2, confidence=self.confidence).step(ctx, batch)
        return super().step(ctx, batch)

    def after_batch(self, ctx: Context) -> None:
        clock, notes = ctx.clock, ctx.notes
        if clock.step % self.check_every and clock.step < clock.total:
            return
        score, level = ctx.check(self.check_size), notes["level"]
        noise = STANDARD_ERRORS * math.sqrt(level * (1 - level) / min(self.check_size, ctx.held_out))
        if score < min(COLLAPSED * level, level - noise):
            ctx.roll_back()
            notes.update(rescue_until=clock.step + notes["rescue_length"], rescue_length=2 * notes["rescue_length"])
        elif score >= HEALTHY * level:
            ctx.keep_weights()
        notes["level"] = max(score, FADING * level)
