"""Single-step training: one signed gradient step from some start."""

import torch
from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step, cross_entropy
from fastat.values import NonNegative, Positive, Share


class FgsmRs(Method):
    """One FGSM step from a random start (Wong 2020)."""

    step_ratio: Positive = 1.25  # step size over eps
    confidence: Share = 1.0  # the target's probability on the true class
    regulariser: NonNegative = 0.0  # weight of the gap between the logits at the start and at the example

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return ctx.ball.random_start(batch.x)

    def keep(self, ctx: Context, batch: Batch, eta: Tensor, gradient: Tensor, delta: Tensor) -> None:
        """Store what later starts need."""

    def gap(self, logits: Tensor, start_logits: Tensor) -> Tensor:
        return (logits - start_logits).square().mean()

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, y = batch.x, batch.y
        eta = self.start(ctx, batch).requires_grad_()
        start_logits = ctx.net(x + eta)
        gradient = ctx.net.gradient(
            cross_entropy(start_logits, y, self.confidence), eta, keep_graph=self.regulariser > 0
        )
        delta = ctx.ball.ascend(x, eta.detach(), gradient, self.step_ratio * ctx.ball.eps)
        self.keep(ctx, batch, eta.detach(), gradient, delta)
        logits = ctx.net(x + delta)
        loss = cross_entropy(logits, y, self.confidence)
        if self.regulariser > 0:
            loss = loss + self.regulariser * self.gap(logits, start_logits)
        return Step(loss, delta, logits)


class FgsmAt(FgsmRs):
    """One FGSM step from the clean image (Goodfellow 2015)."""

    step_ratio: Positive = 1.0

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return torch.zeros_like(batch.x)
