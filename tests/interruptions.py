"""Stop real training runs part-way, and compare what runs leave behind."""

import os
import resource
import signal
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import tiny

import fastat
from fastat.cli import main
from fastat.errors import Interrupted
from fastat.formats.run import CHECKS_FILE, METRICS_FILE, RUN_FILE, SELECTION_FILE, Check, Epoch, RunRecord, Selection
from fastat.training.loop import Loop


@contextmanager
def at_step(number, action):
    """Call `action` with the loop, straight after the run's so-manyth step."""
    train_on = Loop.train_on

    def watched(loop, batch):
        train_on(loop, batch)
        if loop.clock.step == number:
            action(loop)

    with patch.object(Loop, "train_on", watched):
        yield


def train(folder, method="fgsm-mep", **changes):
    given = {"backbone": "small-cnn", "width": 16, "device": "cpu"} | tiny.eventful(method) | changes
    return fastat.train(tiny.images(), method=method, out=folder, **given)


def train_until(step, folder, method="fgsm-mep", *, by=signal.SIGTERM, **changes):
    """Train until a signal arrives during `step`. With `by=None`, another rank gets the signal."""
    stop = KeyboardInterrupt if by == signal.SIGINT else Interrupted
    with at_step(step, lambda _: by and signal.raise_signal(by)), pytest.raises(stop):
        train(folder, method, **changes)
    assert saved_step(folder) == step


def saved_step(folder):
    return RunRecord.read(folder / RUN_FILE).step if (folder / RUN_FILE).exists() else 0


def outcome(folder):
    """All that a finished run has computed: the checksums of its weights, and every figure but its times."""
    times = {"time": True, "save_seconds": True, "compile_seconds": True} | {
        cost: {"seconds"} for cost in ("training", "detector", "validation")
    }
    return {
        "weights": Selection.read(folder / SELECTION_FILE),
        "events": RunRecord.read(folder / RUN_FILE).events,
        "epochs": [epoch.model_dump(exclude=times) for epoch in Epoch.read_lines(folder / METRICS_FILE)],
        "checks": [check.model_dump(exclude={"time"}) for check in Check.read_lines(folder / CHECKS_FILE)],
    }


def command(arguments, log, largest_file):
    """Be the `fastat` command, in a process of its own."""
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 2)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv = ["fastat", *map(str, arguments)]
    main()
