"""Decoding image files."""

import io
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PIL import Image

from fastat.data.content import Content, Labelled
from fastat.data.parallel import cores
from fastat.data.readers.folders import Index
from fastat.errors import FastatError
from fastat.progress import progress

GREY = {"1", "L"}
COLOUR = {"RGB", "P"}
CHUNK = 1 << 21  # bytes of pixels that a worker returns at a time


def decode(encoded: bytes, name: str) -> Image.Image:
    """The image that the bytes hold, whatever the suffix of `name`."""
    try:
        image = Image.open(io.BytesIO(encoded))
        image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise FastatError(f"{name} is not a readable image") from None
    return image


def read(root: Path, index: Index) -> Content:
    """Decode equal-sized images: to one channel if all of them are grey, else to three."""
    train, test = index.splits["train"], index.splits["test"]
    names = train.names + test.names
    width, height = size = decode((root / names[0]).read_bytes(), names[0]).size
    try:
        pixels = np.empty((len(names), 3, height, width), np.uint8)
    except MemoryError:
        raise FastatError(f"{len(names):,} images of {width}×{height} pixels do not fit in memory") from None

    step = max(1, CHUNK // pixels[0].size)
    starts = range(0, len(names), step)
    # Processes, not threads: for a small image most of the time goes to Python, under its lock.
    workers = Parallel(min(cores(), len(starts)), batch_size=1, return_as="generator")
    root = root.absolute()  # a reused worker keeps the working folder that it started in
    chunks = workers(delayed(_chunk)(root, names[start : start + step], names[0], size) for start in starts)
    channels = 1
    with progress("Decoding", len(names)) as advance:
        for start, (chunk, colour) in zip(starts, chunks, strict=True):
            pixels[start : start + step] = chunk
            channels = 3 if colour else channels
            advance(len(chunk))
    first, second = np.split(pixels[:, :channels], [len(train.names)])
    return Content(index.classes, {"train": Labelled(first, train.labels), "test": Labelled(second, test.labels)})


def _chunk(root: Path, names: list[str], first: str, size: tuple[int, int]) -> tuple[NDArray[np.uint8], bool]:
    """NCHW pixels in RGB, and whether any file has colour. All must have the `size` of the image `first`."""
    pixels, colour = [], False
    for name in names:
        image = decode((root / name).read_bytes(), name)
        if image.size != size:
            raise FastatError(
                f"{name} has {image.width}×{image.height} pixels but {first} has {size[0]}×{size[1]}; "
                "all images must have one size"
            )
        if image.mode not in GREY | COLOUR:
            raise FastatError(f"{name} has pixel format {image.mode}; convert it to 8-bit grey or RGB")
        pixels.append(np.asarray(image.convert("RGB")))
        colour |= image.mode in COLOUR
    return np.stack(pixels).transpose(0, 3, 1, 2), colour
