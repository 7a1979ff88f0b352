"""Decoded images: their canonical order, fingerprint and statistics."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastat.formats.dataset import DatasetRecord

CUSTOM = "custom"
BLOCK = 1 << 20  # pixels that are widened to float64 at a time


class Labelled(NamedTuple):
    images: NDArray[Any]  # NCHW: uint8, or floats in [0, 1]
    labels: NDArray[np.int64]


class Content(NamedTuple):
    classes: list[str]  # sorted
    splits: Mapping[str, Labelled]


def canonical(split: Labelled) -> Labelled:
    """Sort by label, then by a digest of the pixels, so that every copy of a data set gives the same bytes.

    Images that are already grouped by label are sorted in place.
    """
    images, labels = split
    if (np.diff(labels) < 0).any():
        order = labels.argsort()
        images, labels = images[order], labels[order]
    for group in np.split(images, np.flatnonzero(np.diff(labels)) + 1):
        group[:] = group[np.argsort([hashlib.sha256(image.tobytes()).hexdigest() for image in group])]
    return Labelled(np.ascontiguousarray(images), labels)


def describe(content: Content) -> DatasetRecord:
    """The record of content that has no name and stands for its own fingerprint."""
    train = content.splits["train"].images
    mean, std = _moments(train)
    fingerprint = _fingerprint(content.splits)
    return DatasetRecord(
        name=CUSTOM,
        identity=fingerprint,
        fingerprint=fingerprint,
        classes=content.classes,
        shape=train.shape[1:],
        sizes={name: len(split.labels) for name, split in content.splits.items()},
        mean=mean,
        std=std,
    )


def _fingerprint(splits: Mapping[str, Labelled]) -> str:
    state = hashlib.sha256()
    for name, split in sorted(splits.items()):
        for array in split:
            state.update(f"{name} {array.dtype.name} {array.shape}".encode())
            state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:16]


def _moments(images: NDArray[Any]) -> tuple[list[float], list[float]]:
    """Each channel's mean and standard deviation in [0, 1]. A constant channel gets 1, as models divide by it."""
    sums = np.zeros((2, images.shape[1]))
    step = max(1, BLOCK // images[0].size)
    for start in range(0, len(images), step):
        block = images[start : start + step].astype(np.float64)
        sums += block.sum((0, 2, 3)), np.square(block).sum((0, 2, 3))
    first, second = sums / images[:, 0].size
    scale = 255 if images.dtype == np.uint8 else 1
    std = np.sqrt(np.maximum(second - first**2, 0)) / scale
    return (first / scale).tolist(), np.where(std > 1e-6, std, 1).tolist()
