"""A running average of the weights and of BatchNorm's statistics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Average:
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model, self.weights = model, [weight for weight in model.parameters() if weight.requires_grad]
        stored = model.state_dict()
        self.statistics = [name for name, one in model.named_buffers() if name in stored and one.is_floating_point()]
        self.tensors = [tensor.detach().clone() for tensor in self._followed()]
        self.decay, self.limit = self.tensors[0].new_full((), decay), self.tensors[0].new_zeros(())

    def _followed(self) -> list[Tensor]:
        """Buffers are looked up anew, since a user's module may replace its own."""
        return [*self.weights, *map(self.model.get_buffer, self.statistics)]

    def prepare(self, step: int) -> None:
        """The warm-up: without it, the initial weights would dominate the average for 1 / (1 - decay) steps."""
        self.limit.fill_((step + 1) / (step + 10))

    @torch.no_grad()
    def update(self, decay: Tensor | None) -> None:
        """`decay` replaces the usual one."""
        changes = torch._foreach_sub(self._followed(), self.tensors)  # _foreach_lerp_ would read the rate to the host
        torch._foreach_mul_(changes, 1 - self.limit.minimum(self.decay if decay is None else decay))
        torch._foreach_add_(self.tensors, changes)

    @contextmanager
    def in_model(self) -> Iterator[None]:
        """Have the model hold the average for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for ours, theirs in zip(self.tensors, self._followed(), strict=True):
            held = theirs.clone()
            theirs.copy_(ours)
            ours.copy_(held)
