"""One weight update: the method's step, the backward pass and SGD."""

from typing import Any

import torch
from torch import nn

from fastat.config.settings import Settings
from fastat.hardware import DTYPES, Precision
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step
from fastat.methods.toolkit.net import Net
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
        self.weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimiser = torch.optim.SGD(
            self.weights, settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
        for weight in self.weights if settings.momentum else ():
            # The fused kernel would leave these uninitialised if fp16 overflowed in the first step.
            self.optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        self.scaler = torch.GradScaler(ranks.device.type, enabled=precision == "fp16")
        self.net = Net(model, DTYPES[precision], self.scaler if precision == "fp16" else None)
        self.whole_step: nn.Module = _WholeStep(model, method)
        if ranks.count > 1:
            self.whole_step = nn.parallel.DistributedDataParallel(self.whole_step, gradient_as_bucket_view=True)

    def __call__(self, ctx: Context, batch: Batch, lr: float) -> Step:
        step: Step = self.whole_step(lambda: (ctx, batch))  # a closure, which DistributedDataParallel leaves alone
        leaves = [step.also[0]] if step.also else []
        # Ranks' gradients are averaged; the weight makes that the mean over images when shards are uneven.
        loss = step.loss * (batch.share * self.ranks.count)
        self.scaler.scale(loss).backward(inputs=self.weights + leaves)
        if step.also:
            leaf, use = step.also
            assert leaf.grad is not None
            use(leaf.grad.nan_to_num())
        if self.settings.clip_norm is not None:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm)
        self.optimiser.param_groups[0]["lr"] = lr
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return step

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"])
