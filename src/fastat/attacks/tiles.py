"""The tiles of Winograd's minimal filtering (Lavin and Gray, 2016): how pixels become points, and points pixels."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

Matrix = tuple[tuple[float, ...], ...]
Turn = Callable[[Tensor], Tensor]  # of rows of channels


class Tiling(NamedTuple):
    """The matrices act along one axis. The paper calls them Bᵀ, G and Aᵀ."""

    from_input: Matrix
    from_kernel: Matrix
    to_output: Matrix

    @property
    def side(self) -> int:
        """Of a tile of the output. It reads one more pixel all round, and has a point for each pixel that it reads."""
        return len(self.to_output)

    @property
    def points(self) -> int:
        return (self.side + 2) ** 2

    @property
    def in_every_output(self) -> int:
        """The point (1, 1), which adds once to each output, and so can carry a bias."""
        return self.side + 3

    def along(self, length: int) -> int:
        return -(-length // self.side)

    def over(self, height: int, width: int) -> int:
        return self.along(height) * self.along(width)


# Interpolation at 0, 1, -1 and infinity: 16 multiplications for 36, and under twice the rounding error.
TWO = Tiling(
    ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)),
    ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)),
    ((1, 1, 1, 0), (0, 1, -1, -1)),
)
# At 2 and -2 as well: 36 multiplications for 144, and an error of 5e-6 in fp32. In bf16 it would be far too coarse.
FOUR = Tiling(
    (
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    ),
    (
        (1 / 4, 0, 0),
        (-1 / 6, -1 / 6, -1 / 6),
        (-1 / 6, 1 / 6, -1 / 6),
        (1 / 24, 1 / 12, 1 / 6),
        (1 / 24, -1 / 12, 1 / 6),
        (0, 0, 1),
    ),
    ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)),
)


def on_both_axes(matrix: Matrix) -> Tensor:
    one = torch.tensor(matrix, dtype=torch.float32)
    return torch.kron(one, one)


@lru_cache(maxsize=64)
def turns(tiling: Tiling, dtype: torch.dtype, images: int, height: int, width: int) -> tuple[Turn, Turn]:
    """From rows in the order (image, y, x) to rows in the order (image, tile, point), and back; for up to `images`."""
    side, points, across = tiling.side, torch.arange(tiling.points), tiling.along(width)

    tiles = torch.arange(tiling.over(height, width))[:, None, None]
    y, x = tiles // across * side + points // (side + 2) - 1, tiles % across * side + points % (side + 2) - 1
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)  # what is left out is the padding
    to_points = _sums(y * width + x, on_both_axes(tiling.from_input).to(dtype) * inside, height * width, images)

    y, x = torch.arange(height)[:, None], torch.arange(width)
    sources = (y // side * across + x // side)[..., None] * tiling.points + points
    weights = on_both_axes(tiling.to_output).to(dtype)[y % side * side + x % side]
    return to_points, _sums(sources, weights, len(tiles) * tiling.points, images)


def _sums(sources: Tensor, weights: Tensor, rows: int, images: int) -> Turn:
    """In each image of so many `rows`, the sums of the rows `sources` times `weights`, over their last axis."""
    used = weights != 0
    indices = (sources.expand_as(used)[used] + rows * torch.arange(images)[:, None]).flatten().int()
    sizes, weights = used.sum(-1).flatten().repeat(images), weights[used].repeat(images)
    offsets = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]).int()

    def turn(table: Tensor) -> Tensor:
        terms, bags = (len(table) // rows * len(whole) // images for whole in (indices, sizes))
        return embedding_bag(
            indices[:terms],
            table,
            offsets[: bags + 1],
            mode="sum",
            per_sample_weights=weights[:terms],
            include_last_offset=True,
        )

    return turn
