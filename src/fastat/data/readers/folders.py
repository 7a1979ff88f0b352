"""Which image file has which label, in class folders and in Tiny ImageNet's own layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastat.data.listing import ANNOTATIONS, NOTES, SPLIT_WORDS, entries, is_image, subfolders, walk
from fastat.data.readers.classes import class_name, require_same_classes
from fastat.errors import FastatError

UNSORTED = "images"  # Tiny ImageNet's one folder for the images of all classes

ByClass = dict[str, list[str]]


class Files(NamedTuple):
    names: list[str]  # relative to the root, grouped by label
    labels: NDArray[np.int64]


class Index(NamedTuple):
    classes: list[str]
    splits: dict[str, Files]  # without `test` if the source has none


def index(root: Path, *, tests_on_val: bool) -> Index:
    """List the images of each split. With `tests_on_val`, `val` is preferred and may lack classes, as slices do."""
    found = _splits(root, tests_on_val)
    classes = sorted(found["train"])
    return Index(classes, {split: _labelled(by_class, classes) for split, by_class in found.items()})


def _splits(root: Path, tests_on_val: bool) -> dict[str, ByClass]:
    present = subfolders(root)
    spelled = {name.lower(): name for name in present}
    # Reversed, so that a split's usual word wins over its others.
    folders = {split: spelled[word] for word, split in reversed(SPLIT_WORDS.items()) if word in spelled}
    if len(folders) < 2 and not any(subfolders(root / name) for name in folders.values()):
        return {"train": _unsplit(root)}  # a class may be called train, or valid
    if "train" not in folders:
        raise FastatError(f"found no train folder beside {min(folders.values())}; expected images in train/CLASS/")
    train = _by_class(root, folders["train"])

    tests_on_val = tests_on_val or (root / "val" / ANNOTATIONS).is_file()
    unlabelled_test = (root / "test" / UNSORTED).is_dir()
    choices = ("val", "test") if tests_on_val or unlabelled_test else ("test", "val")
    held_out = next((folders[split] for split in choices if split in folders), None)
    if held_out is None:
        for name in present:
            if name != folders["train"] and any(map(is_image, walk(root, name))):
                raise FastatError(
                    f"{name} lies beside {folders['train']} and has images; call it test, or move it away"
                )
        return {"train": train}
    test = _by_class(root, held_out)
    require_same_classes(train.keys() & test.keys() if tests_on_val else train.keys(), test.keys(), held_out)
    return {"train": train, "test": test}


def _unsplit(root: Path) -> ByClass:
    """The root's own class folders. They may not nest, since they could then be splits under other names."""
    if loose := [entry.name for entry in entries(root) if entry.is_file() and is_image(entry.name)]:
        raise FastatError(f"{loose[0]} is in no class folder; put the images of each class in a folder of its name")
    found = _class_folders(root, "")
    if len(found) < 2:
        raise FastatError("expected images in two or more class folders, or in train/CLASS/ and test/CLASS/")
    if nested := next((name for names in found.values() for name in names if name.count("/") > 1), None):
        raise FastatError(
            f"{nested} lies below {nested.partition('/')[0]}, which could be a class or a split; "
            "call splits train and test, or move all class folders into a folder called train"
        )
    return found


def _by_class(root: Path, split: str) -> ByClass:
    if loose := [e.name for e in entries(root / split) if not e.is_dir() and not e.name.lower().endswith(NOTES)]:
        raise FastatError(f"{split}/{loose[0]} is in no class folder; move each image of {split} into {split}/CLASS/")
    found = _class_folders(root, f"{split}/")
    if (root / split / ANNOTATIONS).is_file():
        for name, label in _annotated(root / split / ANNOTATIONS, found.pop(UNSORTED, [])):
            found.setdefault(label, []).append(name)
    elif list(found) == [UNSORTED]:
        raise FastatError(f"{split}/{UNSORTED} has no labels; it needs {split}/{ANNOTATIONS}, or a folder per class")
    if not found:
        raise FastatError(f"{split} has no class folders")
    return found


def _class_folders(root: Path, prefix: str) -> ByClass:
    found: ByClass = {}
    for folder in subfolders(root / prefix):
        if (label := class_name(folder)) in found:
            raise FastatError(f"two folders are called {prefix}{label}, with accents encoded differently; merge them")
        found[label] = [name for name in walk(root, prefix + folder) if not name.lower().endswith(NOTES)]
        if not found[label] and not (label == UNSORTED and (root / prefix / ANNOTATIONS).is_file()):
            raise FastatError(f"the class folder {prefix}{label} has no images")
    return found


def _annotated(annotations: Path, names: list[str]) -> Iterable[tuple[str, str]]:
    rows = map(str.split, annotations.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    labels = {row[0]: row[1] for row in rows if len(row) > 1}
    for name in names:
        if (label := labels.get(name.rpartition("/")[2])) is None:
            raise FastatError(f"{name} has no line in {ANNOTATIONS}")
        yield name, class_name(label)


def _labelled(found: ByClass, classes: list[str]) -> Files:
    groups = [found.get(label, []) for label in classes]
    labels = np.arange(len(classes), dtype=np.int64).repeat([len(group) for group in groups])
    return Files([name for group in groups for name in group], labels)
