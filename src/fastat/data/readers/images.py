"""Decoding the image files of an index to one size, in worker processes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from fastat.data.content import Content, Labelled
from fastat.data.parallel import cores, read_ahead
from fastat.data.readers.folders import Index
from fastat.data.readers.pixels import DEEP, GREY, opened, upright_rgb
from fastat.data.sizing import LARGEST_KEPT, default_size, fit
from fastat.data.spool import Spool
from fastat.errors import FastatError
from fastat.progress import progress

CHUNK = 1 << 21  # bytes of pixels that a worker returns at a time
WORKERS = 8  # at most, as each takes memory
WAVE = 8  # chunks per worker that are under way at a time
SURVEY = 1000  # files, at most, whose headers decide the default size
DIM = 16  # the brightest that 12-bit values in a 16-bit file become


class _MixedSizes(Exception):
    """An image differs from the size that all were thought to have."""


class _Chunk(NamedTuple):
    pixels: NDArray[np.uint8]  # NCHW, in RGB
    modes: set[str]  # of the files
    sizes: set[tuple[int, int]]  # of the files


def read(root: Path, index: Index, size: int | None, scratch: Path) -> Content:
    """Decode to one channel if all images are grey, else to three. Without `size`, small equal images are kept."""
    root = root.absolute()  # a reused worker keeps the working folder that it started in
    names = [name for files in index.splits.values() for name in files.names]
    if size is None:
        sizes = [_stored_size(root, name) for name in names[:: 1 + (len(names) - 1) // SURVEY]]
        if len({tuple(sorted(sides)) for sides in sizes}) == 1 and max(sizes[0]) <= LARGEST_KEPT:
            with opened(root, names[0]) as first:
                common = upright_rgb(first, names[0]).size
            with suppress(_MixedSizes):  # which the survey can miss
                return _decode(root, index, names, common, scratch, fitted=False)
        size = default_size(sizes)
    return _decode(root, index, names, (size, size), scratch, fitted=True)


def _stored_size(root: Path, name: str) -> tuple[int, int]:
    with opened(root, name) as image:
        return image.size


def _decode(
    root: Path, index: Index, names: list[str], size: tuple[int, int], scratch: Path, *, fitted: bool
) -> Content:
    width, height = size
    step = max(1, CHUNK // (3 * height * width))
    starts = range(0, len(names), step)
    count = min(cores(), WORKERS, len(starts))
    modes: set[str] = set()
    resized, peak = False, 0

    def decoded() -> Iterator[NDArray[np.uint8]]:
        nonlocal resized, peak
        # Processes, not threads: for a small image most of the time goes to Python, under its lock.
        with Parallel(count, batch_size=1) as workers, progress("Decoding", len(names)) as advance:
            for at in range(0, len(starts), WAVE * count):
                wave = starts[at : at + WAVE * count]
                for chunk in workers(delayed(_chunk)(root, names[i : i + step], size, fitted) for i in wave):
                    modes.update(chunk.modes)
                    resized |= fitted and chunk.sizes != {size}
                    peak = max(peak, int(chunk.pixels.max()))
                    yield chunk.pixels
                    advance(len(chunk.pixels))

    spool = Spool.write(scratch / "pixels", (len(names), 3, height, width), decoded())
    if modes <= DEEP and peak <= DIM:
        raise FastatError(
            f"in 8 bits, no pixel of these images is brighter than {peak}/255; scale them to their format's whole range"
        )
    if modes <= GREY | DEEP:
        spool = spool.first_channel()
    splits, start = {}, 0
    for split, files in index.splits.items():
        splits[split] = Labelled(spool[start : start + len(files.names)], files.labels)
        start += len(files.names)
    return Content(index.classes, splits, resized)


def _chunk(root: Path, names: list[str], size: tuple[int, int], fitted: bool) -> _Chunk:
    pixels, modes, sizes = [], set(), set()
    read_ahead(root / name for name in names)
    for name in names:
        with opened(root, name) as file:
            modes.add(file.mode)
            sizes.add(file.size)
            if fitted:
                file.draft(None, (2 * size[0], 2 * size[1]))  # a large JPEG decodes much faster at a reduced scale
            image = upright_rgb(file, name)
        if image.size != size and not fitted:
            raise _MixedSizes
        pixels.append(np.asarray(fit(image, size[0]) if fitted else image))
    return _Chunk(np.stack(pixels).transpose(0, 3, 1, 2), modes, sizes)
