"""Image-shaped state that a method keeps between steps."""

from collections.abc import Callable

import torch
from torch import Tensor


class Memory:
    """Rows that start at zero, are saved with the run, and are merged between ranks.

    Within an epoch, no two ranks touch the same row; `written` says which rows this rank has to share.
    """

    def __init__(self, rows: int, shape: tuple[int, ...], device: torch.device) -> None:
        self.rows = torch.zeros(rows, *shape, device=device)
        self.written = torch.zeros(rows, dtype=torch.bool, device=device)

    def __getitem__(self, index: Tensor) -> Tensor:
        return self.rows.index_select(0, index)

    @torch.no_grad()
    def __setitem__(self, index: Tensor, values: Tensor) -> None:
        self.rows.index_copy_(0, index, values)
        self.written.index_fill_(0, index, True)

    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        """Views of `rows` and `written`, small enough that a temporary copy costs little memory."""
        size = max(2**24 // self.rows[0].numel(), 1)
        return list(zip(self.rows.split(size), self.written.split(size), strict=True))

    def reset(self, draw: Callable[[Tensor], Tensor]) -> None:
        """Replace every row; `draw` gets a tensor of the shape wanted. Call it from `start_epoch` only."""
        for rows, _ in self.blocks():
            rows.copy_(draw(rows))
