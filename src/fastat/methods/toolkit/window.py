"""Per-image state that follows its image's crop and flip."""

import torch
from torch import Tensor

from fastat.errors import FastatError
from fastat.methods.toolkit.context import Batch, Context


def padded_shape(ctx: Context) -> tuple[int, int, int]:
    """The shape of the rows that a `Window` looks into."""
    if ctx.crop is None:
        raise FastatError("this method's state follows each image's crop, which needs images that are held in memory")
    channels, height, width = ctx.shape
    return channels, height + 2 * ctx.crop, width + 2 * ctx.crop


class Window:
    """The part of a batch's rows in `ctx.memory[name]` that lies under its augmented images."""

    def __init__(self, ctx: Context, batch: Batch, name: str) -> None:
        assert batch.window is not None
        self.memory, self.index, self.shape = ctx.memory[name], batch.index, batch.x.shape
        self.rows = self.memory[batch.index]
        _, channels, height, width = self.shape
        top, left, mirrored = batch.window[:, :, None, None].unbind(1)
        down, across = torch.arange(height, device=ctx.device)[:, None], torch.arange(width, device=ctx.device)
        places = (top + down) * self.rows.shape[3] + left + torch.where(mirrored > 0, width - 1 - across, across)
        self.places = places.flatten(1)[:, None].expand(-1, channels, -1)

    def read(self) -> Tensor:
        return self.rows.flatten(2).gather(2, self.places).view(self.shape)

    def write(self, values: Tensor) -> None:
        self.rows.flatten(2).scatter_(2, self.places, values.flatten(2))
        self.memory[self.index] = self.rows
