"""NumPy arrays, in .npy and .npz files. They are mapped from disk, and nothing is unpickled."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastat.data import archives
from fastat.data.content import Content, Labelled
from fastat.data.listing import SPLIT_WORDS, is_image, walk
from fastat.data.readers.classes import class_name, require_same_classes
from fastat.data.readers.pixels import from_unit_range
from fastat.data.sizing import check_pixels
from fastat.data.spool import Spool, spans
from fastat.errors import FastatError, within

ROLES = {
    **dict.fromkeys(["x", "images", "image", "imgs", "data", "inputs"], "images"),
    **dict.fromkeys(["y", "labels", "label", "targets", "target"], "labels"),
    **dict.fromkeys(["classes", "classnames", "labelnames"], "classes"),
}
_SPLIT = "|".join(SPLIT_WORDS)
KEY = re.compile(f"(?P<before>{_SPLIT})?(?P<role>{'|'.join(ROLES)})(?P<after>{_SPLIT})?")
CHANNELS = 1, 3


class Stored(NamedTuple):
    name: str  # as the user knows it
    path: Path

    def open(self) -> NDArray[Any]:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, TypeError, SyntaxError, OverflowError, TokenError) as error:
            raise FastatError(f"not a plain NumPy array ({str(error).splitlines()[0]})") from None


def files_of(root: Path) -> list[str]:
    """The array files under `root`, unless its folders have image files."""
    files = []
    for name in walk(root):
        if "/" in name and is_image(name):
            return []
        if name.lower().endswith((".npy", ".npz")):
            files.append(name)
    return files


def read(root: Path, files: list[str], scratch: Path) -> Content:
    found = _by_role(list(_arrays(root, files, scratch)))
    given = {split for split, role in found if role != "classes"}
    splits = {"train": "train"}
    if given & {"test", "val"}:
        splits["test"] = "test" if "test" in given else "val"
    labels, images = {}, {}
    for name, split in splits.items():
        if missing := [role for role in ("images", "labels") if (split, role) not in found]:
            raise FastatError(f"found no {split} {missing[0]}; expected an array named {split}_{missing[0]}")
        with within(found[split, "labels"].name):
            labels[name] = _labels(found[split, "labels"].open())
        with within(found[split, "images"].name):
            images[name] = _images(found[split, "images"], len(labels[name]), scratch / f"{name}.pixels")
    if len(shapes := [spool.image_shape for spool in images.values()]) > 1 and shapes[0] != shapes[1]:
        raise FastatError(f"training images have shape {shapes[0]}, but {splits['test']} images have {shapes[1]}")

    values = np.unique(labels["train"])
    if "test" in labels:
        require_same_classes(set(values.tolist()), set(np.unique(labels["test"]).tolist()), splits["test"])
    classes, relabel = _classes(values, found.get(("train", "classes")))
    return Content(
        classes, {name: Labelled(images[name], relabel[values.searchsorted(labels[name])]) for name in splits}
    )


def _arrays(root: Path, files: list[str], scratch: Path) -> Iterator[tuple[str, Stored]]:
    """Each array with its key, which starts with the name of its folder or .npz file if that is a split's."""
    for number, file in enumerate(files):
        place = PurePosixPath(file)
        if place.suffix.lower() == ".npy":
            members = [(place.parent.name, place.stem, Stored(file, root / file))]
        else:
            with within(file):
                folder = archives.unpack(root / file, scratch / f"arrays-{number}")
            members = [(place.stem, p.stem, Stored(f"{p.stem} in {file}", p)) for p in sorted(folder.glob("*.npy"))]
        for holder, key, stored in members:
            yield holder * (holder.lower() in SPLIT_WORDS) + key, stored


def _by_role(arrays: list[tuple[str, Stored]]) -> dict[tuple[str, str], Stored]:
    """The arrays whose keys say what they are, by split and role. A key that names no split means `train`."""
    found: dict[tuple[str, str], Stored] = {}
    for key, stored in arrays:
        if match := KEY.fullmatch(re.sub(r"[-_. ]", "", key.lower())):
            split, role = SPLIT_WORDS[match["before"] or match["after"] or "train"], ROLES[match["role"]]
            if (other := found.setdefault((split, role), stored)) != stored:
                raise FastatError(f"both {other.name} and {stored.name} could be the {split} {role}; keep one")
    if not found:
        names = ", ".join(stored.name for _, stored in arrays[:4]) or "none"
        raise FastatError(f"expected arrays named x and y, or x_train, y_train, x_test and y_test; found {names}")
    return found


def _labels(array: NDArray[Any]) -> NDArray[Any]:
    """One whole number or name per image."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "biuf":
        if not (((array != 0).sum(1) == 1) & (array.sum(1) == 1)).all():
            raise FastatError(f"labels of shape {array.shape} must be one-hot, with one class per image")
        array = array.argmax(1)
    if array.ndim != 1 or len(array) == 0:
        raise FastatError(f"expected one label per image, got shape {array.shape}")
    if array.dtype.kind in "SU":
        return _names(array)
    if array.dtype.kind not in "biuf":
        raise FastatError(f"labels must be whole numbers or names, got {array.dtype}")
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64)
    if (wrong := (whole != array) | (whole < 0)).any():
        raise FastatError(f"labels must be whole numbers from 0, got {array[wrong][0]}")
    return whole


def _names(array: NDArray[Any]) -> NDArray[np.str_]:
    distinct, rows = np.unique(array, return_inverse=True)
    return np.array([class_name(name) for name in distinct.tolist()])[rows]


def _classes(values: NDArray[Any], listed: Stored | None) -> tuple[list[str], NDArray[np.int64]]:
    """The class names, and the label of each of the sorted `values`. Numbers without names stay as they are."""
    names = [str(value) for value in values.tolist()]
    numbers = np.arange(len(values), dtype=np.int64)
    if values.dtype.kind == "U":
        return names, numbers
    if (gaps := values != numbers).any():
        raise FastatError(f"class {gaps.argmax()} has no training images; number the classes from 0, without gaps")
    if listed is None:
        return names, numbers
    with within(listed.name):
        array = listed.open()
        if array.shape != values.shape or array.dtype.kind not in "SU" or len(set(_names(array))) != len(values):
            raise FastatError(
                f"expected a distinct name for each of the {len(values)} classes that have training images, "
                f"got {np.array2string(array.ravel(), threshold=10, max_line_width=1000)}"
            )
    ordered, relabel = np.unique(_names(array), return_inverse=True)
    return ordered.tolist(), relabel


def _images(stored: Stored, count: int, spool: Path) -> Spool:
    shape = _channels_first(stored.open()).shape
    if shape[0] != count:
        raise FastatError(f"there are {shape[0]:,} images but {count:,} labels")
    check_pixels("each image", (shape[3], shape[2]))

    def converted() -> Iterator[NDArray[np.uint8]]:
        peak = 0
        for rows in spans(shape):
            block = _bytes(_channels_first(stored.open())[rows])  # mapped anew, which frees the pages read so far
            peak = max(peak, int(block.max()))
            yield block
        if peak <= 1:
            raise FastatError("no pixel is brighter than 1/255; scale them to 0..255 as uint8, or to [0, 1] as floats")

    return Spool.write(spool, shape, converted())


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim not in (3, 4) or array.size == 0:
        raise FastatError(f"images must be shaped NHWC, NCHW or NHW, got {array.shape}")
    if array.ndim == 3:
        return array[:, None]
    first, last = array.shape[1] in CHANNELS, array.shape[3] in CHANNELS
    if first and last:
        raise FastatError(f"the shape {array.shape} could be NCHW or NHWC; save these images as files in class folders")
    if not (first or last):
        raise FastatError(f"images need 1 or 3 channels, as NHWC or NCHW, got shape {array.shape}")
    return array if first else array.transpose(0, 3, 1, 2)


def _bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind != "f":
        raise FastatError(f"images must be uint8, or floats in [0, 1], got {pixels.dtype}")
    return from_unit_range("the array", pixels)
