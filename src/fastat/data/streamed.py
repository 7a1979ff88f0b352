"""A split too large for memory, decoded from its files as it is read."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from fastat.data.draws import uniform
from fastat.data.parallel import prefetch
from fastat.data.readers.pixels import decode
from fastat.data.splits import Split
from fastat.errors import FastatError

AHEAD = 512  # images decoded ahead of the consumer: 77 MB at 224 pixels
RESIZE = 256 / 224  # the shorter side before a centre crop, relative to the crop
AREA = 0.08, 1.0  # of a random crop, relative to the image
ASPECT = 4 / 3  # the most that one side of a random crop exceeds the other
ATTEMPTS = 10

Draws = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class StreamedSplit(Split):
    """Image files of any size. Any `crop` above 0 means a random resized crop; otherwise the centre is taken."""

    root: Path
    files: NDArray[np.bytes_]  # relative to the root
    sizes: NDArray[np.int64]  # in bytes, when the files were indexed
    labels: Tensor
    shape: tuple[int, int, int]
    device: torch.device | str = "cpu"

    def subset(self, indices: Tensor) -> "StreamedSplit":
        rows = indices.numpy(force=True)
        return replace(self, files=self.files[rows], sizes=self.sizes[rows], labels=self.labels[indices.cpu()])

    def to(self, device: torch.device | str) -> "StreamedSplit":
        return replace(self, device=device)

    def take(self, indices: Tensor) -> Tensor:
        (images,) = self.batches([indices.cpu()], crop=0, flip=False, seed=0)
        return images.contiguous()

    def batches(self, plan: Sequence[Tensor], *, crop: int, flip: bool, seed: int) -> Iterator[Tensor]:
        channels, side, _ = self.shape

        def load(job: tuple[int, Draws]) -> NDArray[np.uint8]:
            index, draws = job
            image = self._open(index)
            if crop:
                image = image.crop(random_box(*image.size, draws[1:])).resize((side, side), Image.Resampling.BILINEAR)
            else:
                image = _centre(image, side)
            if flip and draws[0] >= 0.5:
                image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            return np.asarray(image)

        jobs = (
            job
            for batch in plan
            for job in zip(batch.tolist(), uniform(seed, "augment", batch.numpy(), 1 + 4 * ATTEMPTS), strict=True)
        )
        pinned = torch.device(self.device).type == "cuda"
        with closing(prefetch(load, jobs, AHEAD)) as decoded:
            for batch in plan:
                images = torch.empty(len(batch), side, side, channels, dtype=torch.uint8, pin_memory=pinned)
                for row in images.numpy():
                    row[:] = next(decoded)
                yield images.to(self.device, non_blocking=pinned).permute(0, 3, 1, 2)

    def _open(self, index: int) -> Image.Image:
        path = self.root / os.fsdecode(self.files[index])
        try:
            encoded = path.read_bytes()
        except OSError as error:
            raise FastatError(f"cannot read {path}: {error.strerror}; if the data moved, prepare it again") from None
        if len(encoded) != self.sizes[index]:
            raise FastatError(f"{path} has changed since it was indexed; prepare the data again")
        return decode(encoded, str(path)).convert("RGB")


def random_box(width: int, height: int, draws: Draws) -> tuple[int, int, int, int]:
    """The first attempt that fits, of random area and aspect; failing that, the largest allowed box at the centre."""
    for area, aspect, across, down in draws.reshape(ATTEMPTS, 4).tolist():
        pixels = width * height * (AREA[0] + area * (AREA[1] - AREA[0]))
        ratio = ASPECT ** (2 * aspect - 1)
        w, h = round(math.sqrt(pixels * ratio)), round(math.sqrt(pixels / ratio))
        if 0 < w <= width and 0 < h <= height:
            left, top = int(across * (width - w + 1)), int(down * (height - h + 1))
            break
    else:
        w, h = min(width, round(height * ASPECT)), min(height, round(width * ASPECT))
        left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h


def _centre(image: Image.Image, side: int) -> Image.Image:
    width, height = (round(side * RESIZE) * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + side, top + side))
