"""The official CIFAR-10 and CIFAR-100 files, in their Python and binary versions."""

import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastat.data.catalog import DATASETS
from fastat.data.content import Content, Labelled
from fastat.data.listing import CLASS_LISTS
from fastat.errors import FastatError

SHAPE = DATASETS["cifar10"].shape


@dataclass(frozen=True)
class Layout:
    names: str  # the file of class names
    train: str  # a pattern
    test: str
    fine: bool  # whether each image has a coarse label before its fine one
    binary: bool


LAYOUTS = (
    Layout("batches.meta", "data_batch_?", "test_batch", fine=False, binary=False),
    Layout(CLASS_LISTS[0], "data_batch_?.bin", "test_batch.bin", fine=False, binary=True),
    Layout("meta", "train", "test", fine=True, binary=False),
    Layout(CLASS_LISTS[1], "train.bin", "test.bin", fine=True, binary=True),
)


def layout_of(root: Path) -> Layout | None:
    return next((x for x in LAYOUTS if (root / x.names).is_file() and (root / x.test).is_file()), None)


def read(root: Path, layout: Layout) -> Content:
    path = root / layout.names
    try:
        names = _names(path, layout)
        classes = sorted(names)
        relabel = np.array([classes.index(name) for name in names], np.int64)
        splits = {}
        for split, pattern in {"train": layout.train, "test": layout.test}.items():
            images, labels = [], []
            for path in sorted(root.glob(pattern)) or [root / pattern]:
                pixels, numbers = _batch(path, layout)
                images.append(pixels)
                labels.append(relabel[numbers])
            splits[split] = Labelled(np.concatenate(images), np.concatenate(labels))
    except (pickle.UnpicklingError, OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise FastatError(f"{path.name} is not a readable CIFAR file ({error})") from None
    return Content(classes, splits)


def _names(path: Path, layout: Layout) -> list[str]:
    if layout.binary:
        return path.read_text("utf-8-sig").split()
    return [name.decode() for name in _unpickle(path)[b"fine_label_names" if layout.fine else b"label_names"]]


def _batch(path: Path, layout: Layout) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    if layout.binary:
        header = 2 if layout.fine else 1
        rows = np.fromfile(path, np.uint8).reshape(-1, header + math.prod(SHAPE))
        pixels, labels = rows[:, header:], rows[:, header - 1].astype(np.int64)
    else:
        batch = _unpickle(path)
        pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8)
        labels = np.array(batch[b"fine_labels" if layout.fine else b"labels"], np.int64)
    if len(labels) == 0:
        raise ValueError("it holds no images")
    return pixels.reshape(len(labels), *SHAPE), labels


class _Inert:
    """Stands in for a pickled NumPy object, and only keeps its state. An array's state ends with its bytes."""

    def __init__(self, *arguments: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state


class _DataUnpickler(pickle.Unpickler):
    """Imports nothing, so a pickle has nothing to call."""

    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in {"_reconstruct", "ndarray", "dtype"}:
            return _Inert
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def _unpickle(path: Path) -> Any:
    with path.open("rb") as stream:
        return _DataUnpickler(stream, encoding="bytes").load()
