"""The files of a source, without those that operating systems leave behind."""

import os
from collections.abc import Iterator
from pathlib import Path

from fastat.formats.dataset import SPLIT_FILES

STRAY = {"__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
STRAY |= {"lost+found", "@eadir"}
NOTES = (".txt", ".md", ".csv", ".json", ".xml")  # any other file in a class folder must be an image
ANNOTATIONS = "val_annotations.txt"
CLASS_LISTS = ("batches.meta.txt", "fine_label_names.txt")  # of CIFAR-10 and CIFAR-100 in binary
IMAGES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2", ".ppm", ".pgm")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
}


def is_image(name: str) -> bool:
    """Whether a file outside class folders looks like an image. Inside them, its content decides."""
    return name.lower().endswith(IMAGES)


def is_note(name: str) -> bool:
    """Whether the file is text that no reader looks at."""
    return name.lower().endswith(NOTES) and name.rpartition("/")[2] not in (ANNOTATIONS, *CLASS_LISTS)


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name.lower() in STRAY or name.endswith(":Zone.Identifier")


def is_prepared(folder: Path) -> bool:
    """Whether fastat wrote this folder's data. A `dataset.json` alone may be anybody's."""
    return any((folder / name).is_file() for name in SPLIT_FILES.values())


def lists(root: Path, path: Path) -> bool:
    """Whether `walk(root)` would reach what is written under `path`."""
    root, path = root.resolve(), path.resolve()
    return path.is_relative_to(root) and not any(map(_is_stray, path.relative_to(root).parts))


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, sorted by name. Hidden and stray entries are left out."""
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not _is_stray(entry.name)]
    return sorted(kept, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[str]:
    """The folders in `folder`, without any that the source was prepared into."""
    return [entry.name for entry in entries(folder) if entry.is_dir() and not is_prepared(Path(entry))]


def walk(root: Path, folder: str = "") -> Iterator[str]:
    """Every file under `root / folder`, as a path relative to `root`, in a fixed order. Links are followed."""
    for entry in entries(root / folder):
        name = f"{folder}/{entry.name}" if folder else entry.name
        if entry.is_dir():
            yield from walk(root, name)
        elif entry.name not in SPLIT_FILES.values():  # data that was prepared into its source is no part of it
            yield name
