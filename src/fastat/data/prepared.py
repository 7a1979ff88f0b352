"""Reading prepared data, and describing tensors that take its place."""

from pathlib import Path

import torch
from torch import Tensor

from fastat.data.content import Content, Labelled, describe
from fastat.data.splits import Split, TensorSplit
from fastat.data.storage import read_arrays, read_record
from fastat.data.streamed import StreamedSplit
from fastat.errors import FastatError
from fastat.formats.dataset import DatasetRecord
from fastat.threat import check_images

__all__ = ["describe_tensors", "load_split", "open_split", "read_record"]


def open_split(folder: str | Path, split: str) -> Split:
    """The `train` or `test` split of a prepared folder, on the CPU."""
    record, arrays = read_record(folder), read_arrays(Path(folder), split)
    labels = torch.from_numpy(arrays["labels"])
    if record.stream_root is None:
        return TensorSplit(torch.from_numpy(arrays["images"]), labels)
    return StreamedSplit(Path(record.stream_root), arrays["files"], arrays["sizes"], labels, record.shape)


def load_split(folder: str | Path, split: str) -> tuple[Tensor, Tensor]:
    """All of the `train` or `test` split of a prepared folder: uint8 NCHW images and int64 labels, in class order."""
    opened = open_split(folder, split)
    images = opened.images if isinstance(opened, TensorSplit) else opened.take(torch.arange(len(opened)))
    return images, opened.labels


def describe_tensors(train: tuple[Tensor, Tensor], test: tuple[Tensor, Tensor] | None) -> DatasetRecord:
    """The record of (images, labels) pairs, in the order given. Images are uint8, or floats in [0, 1]."""
    splits = {"train": _arrays(*train)}
    if test is not None:
        splits["test"] = _arrays(*test)
        shapes = tuple(train[0].shape[1:]), tuple(test[0].shape[1:])
        if shapes[0] != shapes[1]:
            raise FastatError(f"training images have shape {shapes[0]}, but test images have {shapes[1]}")
    classes = 1 + max(int(split.labels.max()) for split in splits.values())
    record = describe(Content([str(label) for label in range(classes)], splits))
    record.sizes.setdefault("test", 0)
    return record


def _arrays(images: Tensor, labels: Tensor) -> Labelled:
    check_images(images, labels)
    images = images.float() if images.is_floating_point() else images  # as the model will see them
    return Labelled(images.numpy(force=True), labels.long().numpy(force=True))
