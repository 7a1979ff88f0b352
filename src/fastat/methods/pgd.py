"""Multi-step adversarial training."""

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import Count, Positive


class PgdAt(Method, capturable=True):
    """Train on PGD examples (Madry 2018, as in Rice 2020)."""

    steps: Count = 10
    step_ratio: Positive | None = None  # step size over eps; if unset, 1/4, or 1/steps for fewer than four steps

    def step(self, ctx: Context, batch: Batch) -> Step:
        alpha = (self.step_ratio or 1 / min(self.steps, 4)) * ctx.ball.eps
        delta = ctx.ball.random_start(batch.x)
        for _ in range(self.steps):
            delta = ctx.ball.ascend(batch.x, delta, self.loss_gradient(ctx, batch, delta), alpha)
        return self.fit(ctx, batch, delta)
