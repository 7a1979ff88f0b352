"""Which image file has which label, in class folders and in Tiny ImageNet's own layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastat.data.listing import ANNOTATIONS, NOTES, subfolders, walk
from fastat.errors import FastatError

UNSORTED = "images"  # Tiny ImageNet's one folder for the images of all classes


class Files(NamedTuple):
    names: list[str]  # relative to the root, grouped by label
    labels: NDArray[np.int64]


class Index(NamedTuple):
    classes: list[str]
    splits: dict[str, Files]


def index(root: Path, *, tests_on_val: bool) -> Index:
    """List the images of both splits. With `tests_on_val`, `val` is preferred and may lack classes, as slices do."""
    if not (root / "train").is_dir():
        raise FastatError("found no train folder; expected images in train/CLASS/ and test/CLASS/")
    tests_on_val = tests_on_val or (root / "val" / ANNOTATIONS).is_file()
    unlabelled_test = (root / "test" / UNSORTED).is_dir()
    choices = ("val", "test") if tests_on_val or unlabelled_test else ("test", "val")
    held_out = next((folder for folder in choices if (root / folder).is_dir()), None)
    if held_out is None:
        raise FastatError("found no test or val folder beside train")
    train, test = _by_class(root, "train"), _by_class(root, held_out)
    if extra := test.keys() - train.keys():
        raise FastatError(f"class '{min(extra)}' is in {held_out} but not in train")
    if (missing := train.keys() - test.keys()) and not tests_on_val:
        raise FastatError(f"class '{min(missing)}' is in train but not in {held_out}")
    classes = sorted(train)
    return Index(classes, {"train": _labelled(train, classes), "test": _labelled(test, classes)})


def _by_class(root: Path, split: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in subfolders(root / split)}
    for name in walk(root, split):
        if name.lower().endswith(NOTES):
            continue
        _, folder, *rest = name.split("/")
        if not rest:
            raise FastatError(
                f"{name} is in no class folder; move each image of {split} into {split}/CLASS/, "
                "named as its class is in the other split"
            )
        found[folder].append(name)
    if (root / split / ANNOTATIONS).is_file():
        for name, label in _annotated(root / split / ANNOTATIONS, found.pop(UNSORTED, [])):
            found.setdefault(label, []).append(name)
    elif list(found) == [UNSORTED]:
        raise FastatError(f"{split}/{UNSORTED} has no labels; it needs {split}/{ANNOTATIONS}, or a folder per class")
    if not found:
        raise FastatError(f"{split} has no class folders")
    if empty := [label for label, names in found.items() if not names]:
        raise FastatError(f"the class folder {split}/{empty[0]} has no images")
    return found


def _annotated(annotations: Path, names: list[str]) -> Iterable[tuple[str, str]]:
    rows = map(str.split, annotations.read_text(encoding="utf-8", errors="replace").splitlines())
    labels = {row[0]: row[1] for row in rows if len(row) > 1}
    for name in names:
        if (label := labels.get(name.rpartition("/")[2])) is None:
            raise FastatError(f"{name} has no line in {ANNOTATIONS}")
        yield name, label


def _labelled(found: dict[str, list[str]], classes: list[str]) -> Files:
    groups = [found.get(label, []) for label in classes]
    labels = np.arange(len(classes), dtype=np.int64).repeat([len(group) for group in groups])
    return Files([name for group in groups for name in group], labels)
