"""Rows of state that a method keeps between steps."""

from collections.abc import Callable

import torch
from torch import Tensor

LEVELS = 2**14  # of an int16 on each side of 0; a power of two, so that the bound and its half come back exactly


class Memory:
    """Rows that start at zero, are saved with the run, and are merged between ranks.

    They are stored as `dtype`, in multiples of `unit` if that is an integer type, and read as fp32.
    Within an epoch, no two ranks touch the same row; `written` says which rows this rank has to share.
    """

    def __init__(
        self, rows: int, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype | None = None, unit: float = 1
    ) -> None:
        self.rows, self.unit = torch.zeros(rows, *shape, dtype=dtype, device=device), unit
        self.written = torch.zeros(rows, dtype=torch.bool, device=device)

    def __getitem__(self, index: Tensor) -> Tensor:
        return self._decode(self.rows.index_select(0, index))

    @torch.no_grad()
    def __setitem__(self, index: Tensor, values: Tensor) -> None:
        self.rows.index_copy_(0, index, self._encode(values))
        self.written.index_fill_(0, index, True)

    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        """Views of `rows` and `written`, small enough that a temporary copy costs little memory."""
        size = max(2**24 // self.rows[0].numel(), 1)
        return list(zip(self.rows.split(size), self.written.split(size), strict=True))

    def reset(self, draw: Callable[[Tensor], Tensor]) -> None:
        """Replace every row; `draw` gets a tensor of the shape wanted. Call it from `start_epoch` only."""
        for rows, _ in self.blocks():
            rows.copy_(self._encode(draw(self._decode(rows))))

    def _encode(self, values: Tensor) -> Tensor:
        if not self.rows.is_floating_point():
            values = (values / self.unit).round_().clamp_(-LEVELS, LEVELS)
        return values.to(self.rows.dtype)

    def _decode(self, rows: Tensor) -> Tensor:
        values = rows.to(torch.get_default_dtype())
        return values if rows.is_floating_point() else values.mul_(self.unit)
