"""GAT and NuAT: a distance between clean and perturbed outputs guides the attack and regularises the update."""

from abc import abstractmethod

import torch
from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.threat import box, signs
from fastat.values import NonNegative


class Guided(Method):
    @abstractmethod
    def penalty(self, ctx: Context, batch: Batch, clean: Tensor, perturbed: Tensor) -> Tensor:
        """The weighted distance between two batches of logits."""

    def phase(self, ctx: Context) -> str:
        return "guided" if ctx.clock.batch % 2 else "unguided"

    def step(self, ctx: Context, batch: Batch) -> Step:
        x, y, eps = batch.x, batch.y, ctx.ball.eps
        with torch.no_grad():
            reference = ctx.net(x)
        eta = box(x, eps / 2 * signs(x)).requires_grad_()
        noisy = ctx.net.inference(x + eta)
        objective = self.loss(noisy, y)
        if ctx.phase == "guided":
            objective = objective + self.penalty(ctx, batch, reference, noisy)
        delta = ctx.ball.ascend(x, eta.detach(), ctx.net.gradient(objective, eta), eps)
        logits = ctx.net(x + delta)
        clean = ctx.net(x)
        return Step(self.loss(clean, y) + self.penalty(ctx, batch, clean, logits), delta, logits)


class Gat(Guided, capturable=True):
    """Guided adversarial training: the squared distance between softmax outputs (Sriramanan 2020)."""

    regulariser: NonNegative = 10.0
    boost: NonNegative = 4.0  # multiplies the regulariser from the second drop of the rate

    def dials(self, ctx: Context) -> dict[str, float]:
        return {"weight": self.regulariser * (self.boost if ctx.clock.drops_passed >= 2 else 1)}

    def penalty(self, ctx: Context, batch: Batch, clean: Tensor, perturbed: Tensor) -> Tensor:
        return ctx.dials["weight"] * (clean.softmax(1) - perturbed.softmax(1)).square().sum(1).mean()


class Nuat(Guided):
    """Nuclear-norm adversarial training: the nuclear norm of the difference in logits (Sriramanan 2021)."""

    regulariser: NonNegative = 4.5  # reached ten epochs before the end, or at 90% of a run under 100 epochs

    def penalty(self, ctx: Context, batch: Batch, clean: Tensor, perturbed: Tensor) -> Tensor:
        ramp = max(ctx.clock.epochs - 10, 0.9 * ctx.clock.epochs)
        # The SVD raises on NaN; the cross-entropy carries it on to the loop's own check.
        difference = ctx.whole(batch, clean - perturbed).nan_to_num(0, 0, 0)
        return self.regulariser * min(ctx.clock.epoch / ramp, 1) * difference.norm("nuc") / ctx.batch_size
