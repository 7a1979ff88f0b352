"""What the training loop hands to a method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from fastat.methods.toolkit.memory import Memory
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
    images: int  # in the training set
    batch_size: int  # as set; an epoch's last batch differs
    largest_batch: int
    check: Callable[[int], float]  # PGD-10 accuracy on so many random validation images, the same on all ranks
    sum_ranks: Callable[[Tensor], Tensor]
    memory: dict[str, Memory] = field(default_factory=dict)
    notes: dict[str, float] = field(default_factory=dict)  # numbers that are saved with the run

    def remember(self, name: str, per: Literal["image", "row"]) -> None:
        """Add `memory[name]`, to be addressed by `batch.index` or by `batch.row`."""
        self.memory[name] = Memory(self.images if per == "image" else self.largest_batch, self.shape, self.device)

    def whole(self, batch: Batch, values: Tensor) -> Tensor:
        """Per-image `values` for the whole batch, from all ranks, for terms that are no mean over images."""
        if batch.share == 1:
            return values
        rows = values.new_zeros(batch.size, *values.shape[1:])
        # The loop weights each rank's loss by its share, as suits a mean; the gradient here undoes that.
        local = rows.index_copy(0, batch.row, (values - values.detach()) / batch.share)
        return self.sum_ranks(rows.index_copy(0, batch.row, values.detach())) + local
