"""The size at which the user's own images are stored."""

from collections.abc import Iterable
from statistics import median_low

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fastat.errors import FastatError

LARGEST_SIZE = 1024  # that can be asked for
LARGEST_KEPT = 512  # the longer side up to which images of one size stay as they are
LARGEST_DEFAULT = 224
MEGAPIXELS = 150  # of one image in a source; Pillow itself stops at 179


def check_size(size: int) -> None:
    if not 1 <= size <= LARGEST_SIZE:
        raise FastatError(f"size must be from 1 to {LARGEST_SIZE} pixels, got {size}")


def too_large(name: str) -> FastatError:
    return FastatError(f"{name} has more than {MEGAPIXELS} megapixels; scale it down first")


def check_pixels(name: str, size: tuple[int, int]) -> None:
    if size[0] * size[1] > MEGAPIXELS * 10**6:
        raise too_large(name)


def default_size(sizes: Iterable[tuple[int, int]]) -> int:
    """For images that are mixed or large: their usual shorter side, within reason."""
    return min(LARGEST_DEFAULT, median_low(map(min, sizes)))


def fit(image: Image.Image, size: int) -> Image.Image:
    """The largest square at the centre, scaled to `size`."""
    return ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)


def fit_channels(image: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """`fit`, for CHW pixels."""
    return np.stack([np.asarray(fit(Image.fromarray(channel), size)) for channel in image])
