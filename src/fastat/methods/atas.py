"""Adversarial training with adaptive step sizes."""

from typing import ClassVar

from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.methods.toolkit.window import Window, padded_shape
from fastat.threat import box
from fastat.values import Count, Positive, Share

LONGEST, LIMITS = 2.0, (0.5, 1.75)  # the step at a zero gradient, and its limits, over eps


class Atas(Method, capturable=True):
    """One step from each image's last perturbation, the shorter the steeper its loss (Huang 2023)."""

    recipe: ClassVar[str] = "huang"

    reset_every: Count = 10  # epochs
    warm_up: Share = 5 / 30  # the fraction of the run with a step of eps
    decay: Share = 0.5  # of the mean of each image's squared gradient norms
    half_norm: Positive = 0.01  # the gradient norm that halves the step

    def setup(self, ctx: Context) -> None:
        ctx.remember("prior", per="image", holds="perturbations", shape=padded_shape(ctx))
        ctx.remember("steepness", per="image", shape=(1, 1, 1))

    def start_epoch(self, ctx: Context) -> None:
        if ctx.clock.epoch % self.reset_every == 0:
            ctx.memory["prior"].reset(ctx.ball.uniform)

    def phase(self, ctx: Context) -> str:
        return "constant" if ctx.clock.step < round(self.warm_up * ctx.clock.total) else "adaptive"

    def step_ratio(self, ctx: Context, batch: Batch, gradient: Tensor) -> Tensor:
        squared = (gradient * batch.share).square().sum((1, 2, 3), keepdim=True)  # of the whole batch's mean loss
        steepness = squared.lerp(ctx.memory["steepness"][batch.index], self.decay)
        ctx.memory["steepness"][batch.index] = steepness
        return (LONGEST / (1 + steepness.sqrt() / self.half_norm)).clamp(*LIMITS)

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, prior = batch.x, Window(ctx, batch, "prior")
        eta = box(x, prior.read()).requires_grad_()
        gradient = ctx.net.gradient(self.loss(ctx.net.inference(x + eta), batch.y), eta)
        ratio = self.step_ratio(ctx, batch, gradient) if ctx.phase == "adaptive" else 1
        delta = ctx.ball.project(x, eta.detach() + ratio * ctx.ball.eps * gradient.sign())
        prior.write(delta)
        return self.fit(ctx, batch, delta)
