"""Decoded images: their canonical order, fingerprint and statistics."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastat.data.spool import Array, blocks
from fastat.formats.dataset import DatasetRecord

CUSTOM = "custom"

Digests = NDArray[np.bytes_]


class Labelled(NamedTuple):
    images: Array  # NCHW: uint8, or floats in [0, 1]
    labels: NDArray[np.int64]

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Labelled":
        return Labelled(self.images[rows], self.labels[rows])


class Content(NamedTuple):
    classes: list[str]  # in the order of their labels
    splits: Mapping[str, Labelled]  # a reader leaves out `test` if the source has none
    resized: bool = False


def canonical(split: Labelled) -> tuple[Labelled, Digests]:
    """Sort by label, then by a digest of the pixels, so that every copy of a data set gives the same bytes."""
    digests = np.fromiter((hashlib.sha256(image).digest() for block in blocks(split.images) for image in block), "S32")
    order = np.lexsort((digests, split.labels))
    return split.take(order), digests[order]


def describe(content: Content) -> DatasetRecord:
    """The record of content that has no name and stands for its own fingerprint."""
    train = content.splits["train"].images
    _, channels, height, width = train.shape
    mean, std = _moments(train)
    fingerprint = _fingerprint(content.splits)
    return DatasetRecord(
        name=CUSTOM,
        identity=fingerprint,
        fingerprint=fingerprint,
        classes=content.classes,
        shape=(channels, height, width),
        sizes={name: len(split.labels) for name, split in content.splits.items()},
        resized=content.resized,
        mean=mean,
        std=std,
    )


def _fingerprint(splits: Mapping[str, Labelled]) -> str:
    state = hashlib.sha256()
    for name, split in sorted(splits.items()):
        for array in split:
            state.update(f"{name} {array.dtype.name} {array.shape}".encode())
            for block in blocks(array):
                state.update(block.data)
    return state.hexdigest()[:16]


def _moments(images: Array) -> tuple[list[float], list[float]]:
    """Each channel's mean and standard deviation in [0, 1]. A constant channel gets 1, as models divide by it."""
    count, channels, height, width = images.shape
    sums = np.zeros((2, channels))
    for block in blocks(images):
        wide = block.astype(np.float64)
        sums += wide.sum((0, 2, 3)), np.square(wide).sum((0, 2, 3))
    first, second = sums / (count * height * width)
    scale = 255 if images.dtype == np.uint8 else 1
    std = np.sqrt(np.maximum(second - first**2, 0)) / scale
    return (first / scale).tolist(), np.where(std > 1e-6, std, 1).tolist()
