"""One weight update: the method's step, the backward pass and the optimiser."""

from typing import Any, cast

import torch
from torch import nn

from fastat.config.settings import Settings
from fastat.errors import FastatError
from fastat.hardware import DTYPES, Precision
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.methods.toolkit.net import Net
from fastat.training.optimiser import Optimiser
from fastat.training.ranks import Ranks


class _WholeStep(nn.Module):
    """DistributedDataParallel expects one forward pass per update, so all of a method's passes count as one."""

    def __init__(self, model: nn.Module, method: Method) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, inputs: Any) -> Step:
        return self.method.step(*inputs())


class Updater:
    def __init__(self, model: nn.Module, method: Method, settings: Settings, precision: Precision, ranks: Ranks):
        self.settings, self.ranks = settings, ranks
        self.optimiser = Optimiser(model, settings)
        self.weights = self.optimiser.weights
        self.scaler = torch.GradScaler(ranks.device.type, enabled=precision == "fp16")
        self.net = Net(model, DTYPES[precision], self.scaler if precision == "fp16" else None)
        self.whole_step: nn.Module = _WholeStep(model, method)
        if ranks.count > 1:
            self.whole_step = nn.parallel.DistributedDataParallel(self.whole_step, gradient_as_bucket_view=True)

    def __call__(self, ctx: Context, batch: Batch) -> Step:
        step: Step = self.whole_step(lambda: (ctx, batch))  # a closure, which DistributedDataParallel leaves alone
        if not isinstance(step, Step):
            raise FastatError(f"a method's step must return Step(loss, delta, logits), not {type(step).__name__}")
        leaves = [step.also[0]] if step.also else []
        # Ranks' gradients are averaged; the weight makes that the mean over images when shards are uneven.
        loss = step.loss * (batch.share * self.ranks.count)
        self.scaler.scale(loss).backward(inputs=self.weights + leaves)
        if step.also:
            leaf, use = step.also
            assert leaf.grad is not None
            use(leaf.grad.nan_to_num())
        optimiser = cast(torch.optim.Optimizer, self.optimiser)
        self.scaler.unscale_(optimiser)
        if self.settings.clip_norm is not None:
            nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm)
        self.scaler.step(optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return step
