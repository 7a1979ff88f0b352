"""From a source to decoded images, by the reader that its layout calls for."""

from pathlib import Path

from fastat.data import archives
from fastat.data.catalog import DATASETS
from fastat.data.content import Content, Labelled
from fastat.data.listing import SPLIT_WORDS, is_prepared, subfolders
from fastat.data.readers import arrays, cifar, digits, folders, images
from fastat.data.sizing import LARGEST_KEPT, default_size, fit_channels
from fastat.data.spool import Spool, blocks
from fastat.errors import FastatError


def read(name: str | None, source: Path | None, size: int | None, scratch: Path) -> Content:
    """The content is valid for as long as the folder `scratch` is kept."""
    if name == "digits" and source is None:
        return digits.read()
    source = source or archives.download(str(name), scratch / str(name))
    if not source.exists():
        raise FastatError("no such file or folder")
    if source.suffix.lower() == ".npy":
        raise FastatError("one array cannot hold images and labels; give the folder of .npy files")
    root = unwrapped(source if source.is_dir() else archives.unpack(source, scratch / "unpacked"))
    if is_prepared(root) and not subfolders(root):
        raise FastatError("this is prepared data already; give its folder to --data")
    if layout := cifar.layout_of(root):
        return _sized(cifar.read(root, layout), size, scratch)
    if files := arrays.files_of(root):
        return _sized(arrays.read(root, files, scratch), size, scratch)
    index = folders.index(root, tests_on_val=name is not None and DATASETS[name].tests_on_val)
    return images.read(root, index, size, scratch)


def unwrapped(folder: Path) -> Path:
    """The data inside any folders that only wrap it."""
    while len(inner := subfolders(folder)) == 1:
        is_split = inner[0].lower() in SPLIT_WORDS and not (folder / inner[0] / "train").is_dir()
        if is_split or cifar.layout_of(folder) or any("/" not in name for name in arrays.files_of(folder)):
            break
        folder /= inner[0]
    return folder


def _sized(content: Content, size: int | None, scratch: Path) -> Content:
    _, channels, height, width = content.splits["train"].images.shape
    if size is None and max(height, width) > LARGEST_KEPT:
        size = default_size([(width, height)])
    if size is None or size == height == width:
        return content
    splits = {}
    for name, (pixels, labels) in content.splits.items():
        fitted = (fit_channels(image, size) for block in blocks(pixels) for image in block)
        splits[name] = Labelled(
            Spool.write(scratch / f"{name}.sized", (len(labels), channels, size, size), fitted), labels
        )
    return Content(content.classes, splits, resized=True)
