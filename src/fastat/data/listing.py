"""The files of a source, without those that operating systems leave behind."""

import os
from collections.abc import Iterator
from pathlib import Path

STRAY = {"__macosx", "thumbs.db", "desktop.ini"}
NOTES = (".txt", ".md", ".csv", ".json", ".xml")  # any other file in a class folder must be an image
ANNOTATIONS = "val_annotations.txt"
CLASS_LISTS = ("batches.meta.txt", "fine_label_names.txt")  # of CIFAR-10 and CIFAR-100 in binary


def is_note(name: str) -> bool:
    """Whether the file is text that no reader looks at."""
    return name.lower().endswith(NOTES) and name.rpartition("/")[2] not in (ANNOTATIONS, *CLASS_LISTS)


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, sorted by name. Hidden and stray entries are left out."""
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not entry.name.startswith(".") and entry.name.lower() not in STRAY]
    return sorted(kept, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[str]:
    return [entry.name for entry in entries(folder) if entry.is_dir()]


def walk(root: Path, folder: str = "") -> Iterator[str]:
    """Every file under `root / folder`, as a path relative to `root`, in a fixed order. Links are followed."""
    for entry in entries(root / folder):
        name = f"{folder}/{entry.name}" if folder else entry.name
        if entry.is_dir():
            yield from walk(root, name)
        else:
            yield name
