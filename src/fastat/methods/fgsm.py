"""Single-step training: one signed gradient step from some start."""

from typing import NamedTuple

import torch
from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.values import NonNegative, Positive


class Trace(NamedTuple):
    """A single step: where it began, the loss's gradient there, and where it ended."""

    eta: Tensor
    start_logits: Tensor
    gradient: Tensor
    delta: Tensor
    logits: Tensor


class FgsmRs(Method, capturable=True):
    """One FGSM step from a random start (Wong 2020)."""

    step_ratio: Positive = 1.25  # step size over eps
    regulariser: NonNegative = 0.0  # weight of the gap between the logits at the start and at the example

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return ctx.ball.random_start(batch.x)

    def move(self, ctx: Context, x: Tensor, eta: Tensor, gradient: Tensor) -> Tensor:
        return ctx.ball.ascend(x, eta, gradient, self.step_ratio * ctx.ball.eps)

    def keep(self, ctx: Context, batch: Batch, trace: Trace) -> None:
        """Store what later starts need."""

    def gap(self, ctx: Context, logits: Tensor, start_logits: Tensor) -> Tensor:
        return (logits - start_logits).square().mean()

    def attack(self, ctx: Context, batch: Batch) -> Trace:
        eta = self.start(ctx, batch).requires_grad_()
        start_logits = ctx.net(batch.x + eta, learns=self.regulariser > 0)
        gradient = ctx.net.gradient(self.loss(start_logits, batch.y), eta, keep_graph=self.regulariser > 0)
        delta = self.move(ctx, batch.x, eta.detach(), gradient)
        return Trace(eta.detach(), start_logits, gradient, delta, ctx.net(batch.x + delta))

    def update(self, ctx: Context, batch: Batch, trace: Trace) -> Step:
        loss = self.loss(trace.logits, batch.y)
        if self.regulariser > 0:
            loss = loss + self.regulariser * self.gap(ctx, trace.logits, trace.start_logits)
        return Step(loss, trace.delta, trace.logits)

    def step(self, ctx: Context, batch: Batch) -> Step:
        trace = self.attack(ctx, batch)
        self.keep(ctx, batch, trace)
        return self.update(ctx, batch, trace)


class FgsmAt(FgsmRs, capturable=True):
    """One FGSM step from the clean image (Goodfellow 2015)."""

    step_ratio: Positive = 1.0

    def start(self, ctx: Context, batch: Batch) -> Tensor:
        return torch.zeros_like(batch.x)
