"""The optimiser. torch.optim's classes are avoided: they import torch's compiler, which takes a second."""

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from fastat.config.settings import Settings
from fastat.methods.toolkit.context import Clock
from fastat.training.muon import Muon
from fastat.training.rule import Rule
from fastat.training.schedule import cycled_momentum, learning_rate


class Sgd(Rule):
    def step(self, lr: Tensor, momentum: Tensor | float, overflow: Tensor | None) -> None:
        used = [position for position, weight in enumerate(self.weights) if weight.grad is not None]
        weights, velocities = ([tensors[position] for position in used] for tensors in (self.weights, self.velocities))
        if isinstance(momentum, Tensor):  # the fused kernel takes only the rate from the device
            torch._foreach_mul_(velocities, momentum if overflow is None else momentum.masked_fill(overflow > 0, 1))
            momentum = 1.0
        sgd(
            weights,
            [weight.grad for weight in weights if weight.grad is not None],
            [*velocities],
            fused=True,
            found_inf=overflow,
            weight_decay=self.settings.weight_decay,
            momentum=momentum,
            lr=lr,
            dampening=0.0,
            nesterov=False,
            maximize=False,
        )


def choose_rules(model: nn.Module, settings: Settings) -> list[Rule]:
    """Each weight that learns gets exactly one rule. Muon takes the convolutions after the first."""
    weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
    if settings.muon is None:
        return [Sgd(weights, settings)]
    convolutions = [layer.weight for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    turned = {weight for weight in convolutions[1:] if weight.any()}  # one that starts at zero would keep that norm
    return [
        Sgd([weight for weight in weights if weight not in turned], settings),
        Muon([weight for weight in weights if weight in turned], settings),
    ]


class Optimiser:
    """All rules on one schedule, with as much of torch's optimiser interface as GradScaler needs."""

    _step_supports_amp_scaling = True  # GradScaler then leaves `found_inf` here for a step, and does not read it

    def __init__(self, model: nn.Module, settings: Settings) -> None:
        self.settings, self.rules = settings, choose_rules(model, settings)
        self.weights = [weight for rule in self.rules for weight in rule.weights]
        self.velocities = [velocity for rule in self.rules for velocity in rule.velocities]
        self.param_groups = [{"params": self.weights}]
        self.lr = self.weights[0].new_zeros(())
        self.momentum = self.lr.clone() if settings.schedule == "one-cycle" else settings.momentum

    def prepare(self, clock: Clock) -> float:
        """Put this step's rate and momentum on the device, and return the rate."""
        self.lr.fill_(lr := learning_rate(self.settings, clock))
        if isinstance(self.momentum, Tensor):
            self.momentum.fill_(cycled_momentum(self.settings, clock))
        return lr

    @torch.no_grad()
    def step(self) -> None:
        for rule in self.rules:
            rule.step(self.lr, self.momentum, getattr(self, "found_inf", None))

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None
