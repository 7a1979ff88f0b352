"""One image file, whatever its format, as upright 8-bit pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from fastat.data.sizing import check_pixels, too_large
from fastat.errors import FastatError

GREY = {"1", "L", "LA"}
DEEP = {"I;16", "I;16L", "I;16B", "I;16N", "I", "F"}  # grey, with more than 8 bits

# By EXIF orientation. ImageOps.exif_transpose also rewrites the tags, and fails on those of some cameras.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except FastatError:
        raise
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except Exception:  # on a damaged file, Pillow's many parsers raise errors of almost any type
        raise FastatError(f"{name} is not a readable image") from None


def decode(encoded: bytes, name: str) -> Image.Image:
    """The image as it is stored, whatever the suffix of `name`."""
    with _readable(name):
        image = Image.open(io.BytesIO(encoded))
        image.load()
    return image


@contextmanager
def opened(root: Path, name: str) -> Iterator[Image.Image]:
    """The image with only its header read. A failure to decode it inside the block is reported under its name."""
    # Pillow warns of large images, which have their own limit, and of damaged metadata.
    with warnings.catch_warnings(action="ignore"), _readable(name), Image.open(root / name) as image:
        if image.format == "EPS":  # Pillow would run it in Ghostscript
            raise FastatError(f"{name} is PostScript; save it as PNG")
        check_pixels(name, image.size)
        yield image


def upright_rgb(image: Image.Image, name: str) -> Image.Image:
    """As a viewer shows it: turned as its EXIF tag says, and on white where it is transparent."""
    image.load()
    if (turn := TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        image = image.transpose(turn)
    if image.mode in DEEP:
        values = np.asarray(image, np.float32)
        image = Image.fromarray(from_unit_range(name, values if image.mode == "F" else values / 65535))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def from_unit_range(name: str, values: NDArray[Any]) -> NDArray[np.uint8]:
    """Floats in [0, 1], rounded to 8 bits."""
    low, high = values.min(), values.max()
    if not (low >= 0 and high <= 1):
        raise FastatError(
            f"{name} has a pixel of {high if low >= 0 else low:g}, outside [0, 1]; "
            "store images as uint8, or as floats in [0, 1] without normalisation"
        )
    return np.rint(values.astype(np.float32) * 255).astype(np.uint8)
