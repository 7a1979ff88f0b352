"""Decoding image files."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from fastat.data.content import Content, Labelled
from fastat.data.parallel import map_all
from fastat.data.readers.folders import Index
from fastat.errors import FastatError

GREY = {"1", "L"}
COLOUR = {"RGB", "P"}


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
    width, height = decode((root / names[0]).read_bytes(), names[0]).size
    try:
        pixels = np.empty((len(names), 3, height, width), np.uint8)
    except MemoryError:
        raise FastatError(f"{len(names):,} images of {width}×{height} pixels do not fit in memory") from None

    def store(row: int) -> bool:
        name = names[row]
        image = decode((root / name).read_bytes(), name)
        if image.size != (width, height):
            raise FastatError(
                f"{name} has {image.width}×{image.height} pixels but {names[0]} has {width}×{height}; "
                "all images must have one size"
            )
        if image.mode not in GREY | COLOUR:
            raise FastatError(f"{name} has pixel format {image.mode}; convert it to 8-bit grey or RGB")
        pixels[row] = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
        return image.mode in GREY

    all_grey = all(map_all("Decoding", store, range(len(names))))
    first, second = np.split(pixels[:, :1] if all_grey else pixels, [len(train.names)])
    return Content(index.classes, {"train": Labelled(first, train.labels), "test": Labelled(second, test.labels)})
