"""Every GPU test and GPU benchmark, as a Markdown table for the docs. It is sized for ten minutes.

It needs pytest and hypothesis, but none of Snakemake, DVC and MLflow.

Usage: python benchmarks/gpu.py [--width 64] [--batch-size 128] [--images 49000] [--data PREPARED_CIFAR10] [--allow-cpu]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from attacks import against_autoattack
from step import against_plain
from timing import DEVICE, as_in_training, how, machine, training_loop
from victims import plain, sample

import fastat
from fastat.training.pacing import Pacer

ROOT = Path(__file__).resolve().parent.parent
TEST_SECONDS = 240
PUBLISHED_EPOCHS, TIMED_EPOCHS = 110, 3
SPRINTS = [{}, {"epochs": 24, "crop": 4, "confidence": 0.6, "regulariser": 10, "average": 0.998}]

Rows = Iterator[tuple[str, str]]  # what was measured, and the result


def tests(options: argparse.Namespace) -> Rows:
    """Only files that have GPU tests are collected, since others import the workflow's tools."""
    files = [path for path in sorted((ROOT / "tests").rglob("test_*.py")) if "mark.gpu" in path.read_text("utf-8")]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", *files]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, timeout=TEST_SECONDS)
    if done.returncode:
        raise RuntimeError(f"the GPU tests did not pass:\n{done.stdout}")
    yield "GPU tests", done.stdout.splitlines()[-1]


def whole_run(options: argparse.Namespace) -> Rows:
    """A few real epochs. Validation is left out of the projection: on random labels its attack ends early."""
    size = {"images": options.images, "width": options.width, "epochs": TIMED_EPOCHS}
    loop = training_loop("fgsm-mep", "resnet18", options.batch_size, compile="full", **size)
    with as_in_training(), tempfile.TemporaryDirectory() as folder:
        loop.run(Path(folder), Pacer(float("inf")))
    history = loop.journal.history
    epoch = statistics.median(epoch.training.seconds for epoch in history.epochs)
    yield f"FGSM-MEP epoch of {options.images:,} random images ({how(loop)})", f"{epoch:.2f} s"
    yield (
        f"{PUBLISHED_EPOCHS} such epochs, projected, without validation, saving or compilation",
        f"{PUBLISHED_EPOCHS * epoch / 60:.1f} min",
    )
    yield "Compilation and capture; less where torch has cached kernels", f"{history.run.compile_seconds:.0f} s"


def steps(options: argparse.Namespace) -> Rows:
    for level in "eager", "graphs", "full":
        plain, ours, manner = against_plain(options.width, options.batch_size, rounds=3, level=level)
        yield (
            f"FGSM-MEP step ({manner})",
            f"{1000 * ours:.1f} ms: {plain / ours:.2f}x the plain loop's speed ({1000 * plain:.1f} ms)",
        )


def sprints(options: argparse.Namespace) -> Rows:
    """The recipe as it is, then longer and with what long runs are known to need. The second model times AutoAttack."""
    if options.data is None:
        yield "`sprint` and AutoAttack", "left out: they need --data"
        return
    x, y = (tensor.to(DEVICE) for tensor in sample(options.data, options.test_images))
    for changes in SPRINTS:
        with tempfile.TemporaryDirectory() as out:
            size = {"width": options.width, "train_limit": options.images, "val_size": min(options.images, 1000)}
            run = fastat.train(options.data, method="sprint", backbone="resnet18", out=out, **size | changes)
            model = fastat.load_model(run.best).to(DEVICE)
        accuracy = fastat.evaluate(model, x, y, attacks=["autoattack"]).accuracy
        yield (
            f"`sprint` with {changes or 'its defaults'}, on {len(x):,} test images",
            f"{accuracy['clean']:.1%} clean and {accuracy['autoattack']:.1%} AutoAttack, after "
            f"{run.record.train_seconds:.0f} s and {run.record.compile_seconds:.0f} s of compilation",
        )
    stock, *ours = against_autoattack(plain(model), x[::4], y[::4])
    for name, seconds, survivors in ours:
        yield name, f"{stock[1] / seconds:.1f}x the stock package's speed; {survivors} survivors against {stock[2]}"


SECTIONS: list[Callable[[argparse.Namespace], Rows]] = [tests, whole_run, steps, sprints]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--images", type=int, default=49_000)
    parser.add_argument("--data", type=Path, help="CIFAR-10, as `fastat prepare` makes it")
    parser.add_argument("--test-images", type=int, default=1000)
    parser.add_argument("--allow-cpu", action="store_true", help="to try this script out, at a small size")
    options = parser.parse_args()
    if DEVICE.type != "cuda" and not options.allow_cpu:
        sys.exit("PyTorch finds no GPU")
    rows, failed = [], False
    for section in SECTIONS:
        try:
            rows += section(options)
        except Exception:  # one fault should not cost the other measurements
            traceback.print_exc()
            rows.append((section.__name__.replace("_", " ").capitalize(), "**failed**"))
            failed = True
    print(f"\n{machine()}; ResNet-18 of width {options.width}, batch {options.batch_size}\n")
    print("| Measurement | Result |", "|---|---|", *(f"| {what} | {result} |" for what, result in rows), sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
