"""The base class of all training methods."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from fastat.methods.toolkit.context import Batch, Context
from fastat.values import Strict


class Step(NamedTuple):
    loss: Tensor  # the weights descend it
    delta: Tensor  # the perturbation that was trained on
    logits: Tensor  # at x + delta
    also: tuple[Tensor, Callable[[Tensor], None]] | None = None  # a leaf, and what to do with the loss's gradient


class Method(Strict):
    """A method's fields are its settings. Its state lives in the context's `memory` and `notes`.

    Random numbers come from torch's default generators, which the loop seeds at every step.
    """

    recipe: ClassVar[str] = "jia"  # the default
    leaves_pixel_range: ClassVar[bool] = False  # whether, as published, the model sees inputs outside [0, 1]
    checks: ClassVar[bool] = False  # whether it calls `ctx.check`, and so needs held-out images

    @classmethod
    def defaults(cls, data: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that depend on the data set's name, or on the settings that the user gave."""
        return {}

    def setup(self, ctx: Context) -> None:
        """Declare the state, before the first step or a resume."""

    def start_epoch(self, ctx: Context) -> None:
        """Runs before each epoch, with the same random numbers on all ranks."""

    @abstractmethod
    def step(self, ctx: Context, batch: Batch) -> Step: ...

    def updates_per_batch(self) -> int:
        return 1

    def after_batch(self, ctx: Context) -> None:
        """Runs once the weights are updated and the clock has advanced."""

    def phase(self, ctx: Context) -> str:
        """A word for what `step` does now, if that varies."""
        return ""

    def selectable(self, ctx: Context) -> bool:
        """Whether the weights of the epoch that has just ended may be chosen as best."""
        return True


def cross_entropy(logits: Tensor, y: Tensor, confidence: float = 1.0) -> Tensor:
    """The batch mean, against targets with `confidence` on the true class and the rest spread over the others."""
    if confidence == 1:
        return torch.nn.functional.cross_entropy(logits, y)
    target = torch.full_like(logits, (1 - confidence) / (logits.shape[1] - 1)).scatter_(1, y[:, None], confidence)
    return torch.nn.functional.cross_entropy(logits, target)


def fit(ctx: Context, batch: Batch, delta: Tensor) -> Step:
    """The usual update: cross-entropy at x + delta."""
    logits = ctx.net(batch.x + delta)
    return Step(cross_entropy(logits, batch.y), delta, logits)


def loss_gradient(ctx: Context, batch: Batch, delta: Tensor, *, graph: bool = False) -> Tensor:
    """The gradient of the cross-entropy at x + delta, with BatchNorm in training mode."""
    delta = delta.detach().requires_grad_()
    return ctx.net.gradient(cross_entropy(ctx.net(batch.x + delta), batch.y), delta, graph=graph)
