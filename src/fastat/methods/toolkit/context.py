"""What the training loop hands to a method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, NoReturn

import torch
from torch import Tensor

from fastat.methods.toolkit.memory import LEVELS, Memory
from fastat.methods.toolkit.net import Net
from fastat.threat import Ball


@dataclass(frozen=True)
class Batch:
    """This rank's part of a batch."""

    x: Tensor  # augmented pixels in [0, 1], fp32
    y: Tensor
    index: Tensor  # each image's position in the training set
    row: Tensor  # and in the whole batch
    size: int  # of the whole batch
    window: Tensor | None = None  # each image's crop and flip: its top, its left, and 1 if it was mirrored

    @property
    def share(self) -> float:
        return len(self.x) / self.size


@dataclass
class Clock:
    """Where the run stands. Everything counts from 0."""

    epochs: int
    steps_per_epoch: int
    drops: tuple[int, ...]  # the first step after each drop of the rate
    switch: int  # the first step of the second stage, for methods that have two
    step: int = 0  # batches done

    @property
    def total(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def epoch(self) -> int:
        return self.step // self.steps_per_epoch

    @property
    def batch(self) -> int:
        """The position of this batch in its epoch."""
        return self.step % self.steps_per_epoch

    @property
    def drops_passed(self) -> int:
        return sum(self.step >= drop for drop in self.drops)


@dataclass
class Context:
    net: Net
    ball: Ball  # the training radius at this step
    clock: Clock
    device: torch.device
    shape: tuple[int, ...]  # of one image
    classes: int
    images: int  # in the training set
    held_out: int  # images that `check` draws from
    batch_size: int  # as set; an epoch's last batch differs
    largest_batch: int
    largest_eps: float  # over the run
    crop: int | None  # the padding behind `batch.window`; None where batches have no windows
    compact: bool  # whether per-image state is stored in 16 bits
    average: float | None  # the setting
    check: Callable[[int], float]  # PGD-10 accuracy on so many random validation images, the same on all ranks
    keep_weights: Callable[[], None]  # note the weights, with their momentum and average, as healthy
    roll_back: Callable[[], None]  # return to those last noted. Call both from `after_batch`, on all ranks alike.
    sum_ranks: Callable[[Tensor], Tensor]
    phase: str = ""  # the method's, at this step
    dials: dict[str, Tensor] = field(default_factory=dict)  # and its dials, as scalars on the device
    memory: dict[str, Memory] = field(default_factory=dict)
    shared: dict[str, Tensor] = field(default_factory=dict)  # saved with the run; keep them equal on all ranks
    notes: dict[str, float] = field(default_factory=dict)  # numbers that are saved with the run

    def remember(
        self,
        name: str,
        per: Literal["image", "row"],
        holds: Literal["perturbations", "gradients"] | None = None,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        """Add `memory[name]`, to be addressed by `batch.index` or by `batch.row`. A row is an image's shape by default.

        Saying what it `holds` lets it be compact. Perturbations must lie in the ball; gradients may be of any size.
        """
        rows = self.images if per == "image" else self.largest_batch
        dtype = {"perturbations": torch.int16, "gradients": torch.bfloat16}[holds] if holds and self.compact else None
        self.memory[name] = Memory(rows, shape or self.shape, self.device, dtype, (self.largest_eps or 1) / LEVELS)

    def whole(self, batch: Batch, values: Tensor) -> Tensor:
        """Per-image `values` for the whole batch, from all ranks, for terms that are no mean over images."""
        if batch.share == 1:
            return values
        rows = values.new_zeros(batch.size, *values.shape[1:])
        # The loop weights each rank's loss by its share, as suits a mean; the gradient here undoes that.
        local = rows.index_copy(0, batch.row, (values - values.detach()) / batch.share)
        return self.sum_ranks(rows.index_copy(0, batch.row, values.detach())) + local

    def common(self, batch: Batch, values: Tensor) -> Tensor:
        """The first rank's `values` on all ranks, for random numbers that hold for a whole batch."""
        return values if batch.share == 1 else self.sum_ranks(values * (batch.row[0] == 0))

    def sealed(self) -> "Context":
        """For a step that may be replayed without Python: what a replay would not see change is out of reach."""
        closed: dict[str, Any] = {name: _Closed(name) for name in _CHANGING}
        closed |= {name: MappingProxyType(getattr(self, name)) for name in ("dials", "memory", "shared")}
        return replace(self, **closed)


_CHANGING = "clock", "notes", "check", "keep_weights", "roll_back"


class _Closed:
    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: object) -> NoReturn:
        raise RuntimeError(f"a capturable step cannot use ctx.{self._name}; pass what it needs by `phase` or `dials`")

    __getattr__ = __getitem__ = __setitem__ = __call__ = __bool__ = _refuse
