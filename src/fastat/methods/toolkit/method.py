"""The base class of all training methods."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fastat.methods.toolkit.context import Batch, Context
from fastat.values import Share, Strict


class Step(NamedTuple):
    loss: Tensor  # the weights descend it
    delta: Tensor  # the perturbation that was trained on
    logits: Tensor  # at x + delta
    also: tuple[Tensor, Callable[[Tensor], None]] | None = None  # a leaf, and what to do with the loss's gradient
    average: Tensor | None = None  # the decay of the weights' average at this step, in place of the setting


class Method(Strict):
    """A method's fields are its settings. Its state lives in the context's `memory`, `shared` and `notes`.

    Random numbers come from torch's default generators, which the loop seeds at every step.

    `class Mine(Method, capturable=True)` lets a GPU replay its steps as CUDA graphs; subclasses do not inherit that.
    Such a `step` reads no value from the device, differentiates no gradient, changes its state in place, and learns
    where the run stands from `ctx.ball`, `ctx.phase` and `ctx.dials` alone.
    """

    recipe: ClassVar[str] = "jia"  # the default
    leaves_pixel_range: ClassVar[bool] = False  # whether, as published, the model sees inputs outside [0, 1]
    checks: ClassVar[bool] = False  # whether it calls `ctx.check`, and so needs held-out images
    capturable: ClassVar[bool] = False

    confidence: Share = 1.0  # the target's probability on the true class

    def __init_subclass__(cls, *, capturable: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.capturable = capturable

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
        """A word for what `step` does now, if that varies. It arrives as `ctx.phase`, and each gets its own graph."""
        return ""

    def dials(self, ctx: Context) -> dict[str, float]:
        """Numbers that vary over the run. They arrive in `ctx.dials`, and all their values share one graph."""
        return {}

    def selectable(self, ctx: Context) -> bool:
        """Whether the weights of the epoch that has just ended may be chosen as best."""
        return True

    def loss(self, logits: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        """Cross-entropy against targets with `confidence` on the true class and the rest spread over the others."""
        if self.confidence == 1:
            return functional.cross_entropy(logits, y, reduction=reduction)
        target = torch.full_like(logits, (1 - self.confidence) / (logits.shape[1] - 1))
        return functional.cross_entropy(logits, target.scatter_(1, y[:, None], self.confidence), reduction=reduction)

    def loss_gradient(self, ctx: Context, batch: Batch, delta: Tensor, *, graph: bool = False) -> Tensor:
        """The gradient of the loss at x + delta, with BatchNorm in training mode."""
        delta = delta.detach().requires_grad_()
        return ctx.net.gradient(self.loss(ctx.net(batch.x + delta, learns=graph), batch.y), delta, graph=graph)

    def fit(self, ctx: Context, batch: Batch, delta: Tensor) -> Step:
        """The usual update: the loss at x + delta."""
        logits = ctx.net(batch.x + delta)
        return Step(self.loss(logits, batch.y), delta, logits)
