"""Small generated stand-ins for the real data sets, in their real layouts."""

from pathlib import Path

import numpy as np
from PIL import Image

from fastat.data.catalog import DATASETS

IMAGENET_SIZES = [(96, 72), (60, 90), (80, 80)]


def picture(label: int, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """Noise around a colour that depends on the class alone, so the class survives any crop or flip."""
    colour = np.random.default_rng(label).integers(30, 226, 3)
    noise = rng.integers(-30, 31, (size[1], size[0], 3))
    return Image.fromarray((colour + noise).astype(np.uint8))


def write_source(name: str, folder: Path, *, classes: int = 10, train: int = 4, test: int = 2) -> Path:
    """Fill `folder` with `train` and `test` images per class, laid out as the data set `name` is, and return it."""
    dataset, rng = DATASETS[name], np.random.default_rng(0)
    annotations = []
    for label in range(classes):
        wnid = f"n{label:08d}"
        for number in range(train + test):
            held_out = number >= train
            size = IMAGENET_SIZES[number % len(IMAGENET_SIZES)] if name == "imagenet" else dataset.shape[1:]
            if name == "imagenet":
                path = f"{'val' if held_out else 'train'}/{wnid}/{wnid}_{number}.JPEG"
            elif name != "tiny-imagenet":
                path = f"{'test' if held_out else 'train'}/class{label:03d}/{number}.png"
            elif held_out:
                file = f"val_{(number - train) * classes + label}.JPEG"
                path = f"val/images/{file}"
                annotations.append(f"{file}\t{wnid}\t0\t0\t63\t63\n")
            else:
                path = f"train/{wnid}/images/{wnid}_{number}.JPEG"
            save(picture(label, size, rng), folder / path)
    if name == "tiny-imagenet":
        (folder / "val/val_annotations.txt").write_text("".join(annotations))
        (folder / "wnids.txt").write_text("".join(f"n{label:08d}\n" for label in reversed(range(classes))))
        save(picture(0, dataset.shape[1:], rng), folder / "test/images/test_0.JPEG")  # unlabelled, as in the original
    return folder


def save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_classes(folder: Path, counts: dict[str, int], size: tuple[int, int] = (8, 8), seed: int = 0) -> Path:
    """Fill `folder` with a user's own class folders, of `counts` distinct images each, and return it."""
    rng = np.random.default_rng(seed)
    for label, (name, count) in enumerate(counts.items()):
        for number in range(count):
            save(picture(label, size, rng), folder / name / f"{number}.png")
    return folder
