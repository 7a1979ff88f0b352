"""What the benchmarks share: the product's own training loop on random images, and a fair stopwatch."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from fastat.config.spec import resolve
from fastat.data.prepared import describe_tensors
from fastat.data.splits import TensorSplit
from fastat.hardware import choose_device, device_name, reused_memory, synchronize, true_fp32
from fastat.training.feed import Feed, divide
from fastat.training.loop import Loop
from fastat.training.ranks import Ranks
from fastat.training.record import new_record
from fastat.training.train import build_model

DEVICE = choose_device("auto")
BATCHES = 8  # in an epoch
WARM_UP = 3 * BATCHES if DEVICE.type == "cuda" else 1  # calls; on a GPU, enough to capture each kind of step


def random_images(count: int, side: int = 32, classes: int = 10) -> tuple[torch.Tensor, torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (count, 3, side, side), dtype=torch.uint8, generator=generator)
    return images, torch.arange(count) % classes


def training_loop(
    method: str, backbone: str, batch_size: int, side: int = 32, images: int = 0, **settings: Any
) -> Loop:
    data = random_images((images or BATCHES * batch_size) + batch_size, side)
    spec = resolve(method, backbone, None, "custom", {"batch_size": batch_size, "val_size": batch_size} | settings)
    record, ranks = describe_tensors(data, None), Ranks(DEVICE)
    sets = divide(spec, TensorSplit(*data), None, DEVICE)
    feed = Feed(sets.train, spec.settings, ranks)
    return Loop(spec, build_model(spec, record).to(DEVICE), sets, feed, ranks, new_record("", spec, record, feed))


def stepper(loop: Loop) -> Callable[[], None]:
    """One whole training step per call: batch, augmentation, attack, update and bookkeeping."""
    loop.start()
    batches = (batch for epoch in itertools.count() for batch in loop.feed.epoch(epoch, 0))
    return lambda: loop.train_on(next(batches))


@contextmanager
def as_in_training() -> Iterator[None]:
    with true_fp32(DEVICE, tune=True), reused_memory():
        yield


def seconds(work: Callable[[], object], calls: int = 1) -> float:
    """The mean time of a call."""
    synchronize(DEVICE)
    started = time.perf_counter()
    for _ in range(calls):
        work()
    synchronize(DEVICE)
    return (time.perf_counter() - started) / calls


def in_turns(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds per call. The contenders take turns after a warm-up, so that drift hits them alike."""
    calls = 16 if DEVICE.type == "cuda" else 1
    for work in works.values():
        seconds(work, WARM_UP)
    times = [{name: seconds(work, calls) for name, work in works.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in times) for name in works}


def duel(theirs: Callable[[], object], ours: Callable[[], object], rounds: int, calls: int) -> tuple[float, float]:
    """Median seconds per call of another trainer and of fastat, taking turns.

    Each runs in the allocator's and cuDNN's state that it would have alone, so every turn has its own warm-up.
    """

    def turn(work: Callable[[], object]) -> float:
        seconds(work, WARM_UP)
        return seconds(work, calls)

    their_times, our_times = [], []
    for _ in range(rounds):
        their_times.append(turn(theirs))
        with as_in_training():
            our_times.append(turn(ours))
    return statistics.median(their_times), statistics.median(our_times)


def how(loop: Loop) -> str:
    """The precision and the compilation that a started loop uses."""
    run = loop.journal.history.run
    return f"{run.hardware.precision}, compile={run.compiled}"


def machine() -> str:
    return f"{device_name(DEVICE)}, torch {torch.__version__}"
