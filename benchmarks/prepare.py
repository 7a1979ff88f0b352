"""How `fastat prepare` scales: CIFAR-10's number of images, and ten times as many.

Usage: python benchmarks/prepare.py [--images 60000] [--source folders tar zip npz]

The images are 32×32 noise, without a test split. At full size, allow 15 GB under TMPDIR.
Memory is the peak of the summed resident sizes of the command and its workers, so shared pages count once for each.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from joblib import Parallel, delayed
from PIL import Image

from fastat.data.storage import read_record

CLASSES = 10
SOURCES = ["folders", "tar", "zip", "npz"]


def noise(label: int, count: int) -> np.ndarray:
    return np.random.default_rng(label).integers(0, 256, (count, 32, 32, 3), np.uint8)


def write_class(folder: Path, label: int, count: int) -> None:
    folder.mkdir(parents=True)
    for number, pixels in enumerate(noise(label, count)):
        Image.fromarray(pixels).save(folder / f"{number}.png", compress_level=1)


def write_source(kind: str, folder: Path, count: int) -> Path:
    """`count` images per class. Archives are made from the class folders, which are written once."""
    if kind == "npz":
        images = np.concatenate([noise(label, count) for label in range(CLASSES)])
        np.savez(folder / "source.npz", x=images, y=np.arange(CLASSES).repeat(count))
        return folder / "source.npz"
    classes = folder / "classes"
    if not classes.exists():
        Parallel(-1)(delayed(write_class)(classes / str(label), label, count) for label in range(CLASSES))
    return classes if kind == "folders" else Path(shutil.make_archive(str(classes), kind, classes))


def evict(source: Path) -> None:
    """Every source starts on disk alone. Otherwise a small one might stay in the cache, and a large one not."""
    os.sync()
    for path in filter(Path.is_file, [source, *source.rglob("*")]):
        with path.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(source: Path, out: Path) -> tuple[float, int]:
    """The seconds and the peak bytes of one command."""
    evict(source)
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "fastat", "prepare", str(source), "--out", str(out)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=60_000, help="the smaller number of images")
    parser.add_argument("--source", nargs="+", choices=SOURCES, default=SOURCES)
    options = parser.parse_args()
    print("| Source | Images | Time | Relative | Peak memory |\n|---|---|---|---|---|")
    first: dict[str, float] = {}
    for times in 1, 10:
        count = times * (options.images // CLASSES)
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "prepared")
            for kind in options.source:
                source = write_source(kind, Path(scratch), count)
                seconds, peak = measure(source, out)
                images, ratio = sum(read_record(out).sizes.values()), seconds / first.setdefault(kind, seconds)
                print(f"| {kind} | {images:,} | {seconds:.1f} s | {ratio:.1f}× | {peak / 1e6:,.0f} MB |", flush=True)
                shutil.rmtree(out)
                if source.is_file():
                    source.unlink()


if __name__ == "__main__":
    main()
