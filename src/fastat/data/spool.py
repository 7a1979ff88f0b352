"""Images that wait in a scratch file, so that preparing them takes little memory however many they are."""

import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastat.errors import FastatError

BLOCK = 1 << 20  # values that are in memory at a time


@dataclass(frozen=True, eq=False)
class Spool:
    """Stands for an NCHW array of uint8. Indexing reads nothing.

    The file is read, not mapped, since mapped pages count as the process's memory.
    """

    path: Path
    offsets: NDArray[np.int64]  # at which each image starts
    image_shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    @classmethod
    def write(cls, path: Path, shape: tuple[int, ...], chunks: Iterable[NDArray[np.uint8]]) -> Self:
        """Store `chunks`, which together have `shape`."""
        count, _, height, width = shape
        require_room(path.parent, math.prod(shape), f"{count:,} images of {width}×{height} pixels")
        with path.open("wb") as stream:
            for chunk in chunks:
                stream.write(chunk.tobytes())
        return cls(path, np.arange(count, dtype=np.int64) * math.prod(shape[1:]), shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.image_shape

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return replace(self, offsets=self.offsets[rows])

    def first_channel(self) -> Self:
        return replace(self, image_shape=(1, *self.image_shape[1:]))

    def load(self) -> NDArray[np.uint8]:
        images = np.empty(self.shape, np.uint8)
        with self.path.open("rb", buffering=0) as stream:
            for image, offset in zip(images, self.offsets.tolist(), strict=True):
                stream.seek(offset)
                stream.readinto(image.data)
        return images


Array = NDArray[Any] | Spool


def spans(shape: tuple[int, ...]) -> Iterator[slice]:
    """Consecutive rows of an array of this shape, a bounded amount at a time."""
    step = max(1, BLOCK // math.prod(shape[1:]))
    return (slice(start, start + step) for start in range(0, shape[0], step))


def blocks(array: Array) -> Iterator[NDArray[Any]]:
    """All of `array`, in C order, a bounded amount at a time."""
    for rows in spans(array.shape):
        yield array[rows].load() if isinstance(array, Spool) else np.ascontiguousarray(array[rows])


def require_room(scratch: Path, needed: int, what: str) -> None:
    if needed > (free := shutil.disk_usage(scratch).free):
        raise FastatError(
            f"{what} need {needed / 1e9:,.1f} GB in the temporary folder, which has {free / 1e9:,.1f} GB free; "
            "set TMPDIR to a larger one"
        )
