"""Images, networks and training runs small enough to check by hand."""

from contextlib import contextmanager

import torch
from torch import nn

from fastat.config.spec import resolve
from fastat.data.prepared import describe_tensors
from fastat.data.splits import TensorSplit
from fastat.methods.registry import METHODS
from fastat.training.feed import Feed, divide
from fastat.training.loop import Loop
from fastat.training.pacing import Pacer
from fastat.training.ranks import Ranks
from fastat.training.record import new_record
from fastat.training.train import build_model

SHAPE = (3, 4, 4)
CLASSES = 4
ALONE = Ranks(torch.device("cpu"))

# Three epochs of three batches: 8, 8 and 5 images.
SETTINGS = {"epochs": 3, "batch_size": 8, "val_size": 8, "crop": 1, "precision": "fp32"}


def images(count=29, shape=SHAPE, classes=CLASSES):
    """Labelled uint8 images: noise around a colour per class, with many pixels at either end of the range."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(count) % classes
    colours = torch.rand(classes, shape[0], 1, 1, generator=generator)
    pixels = colours[labels] + 0.3 * torch.randn(count, *shape, generator=generator)
    return (pixels.clamp(0, 1) * 255).round().byte(), labels


@contextmanager
def seeded(seed=0):
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def network(*, batch_norm=True, dropout=0.0, classes=CLASSES):
    """A smooth network, so that no gradient's sign hangs on rounding."""
    with seeded():
        return nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.BatchNorm2d(4) if batch_norm else nn.Identity(),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(64, 12),
            nn.BatchNorm1d(12) if batch_norm else nn.Identity(),
            nn.Tanh(),
            nn.Dropout(dropout),
            nn.Linear(12, classes),
        )


def eventful(method):
    """Settings under which a method's resets and checks all occur within SETTINGS' few steps."""
    wanted = {"reset_every": 2, "check_every": 1, "check_size": 3, "threshold": 0, "replays": 2, "steps": 2}
    wanted |= {"refresh_every": 2}
    return SETTINGS | {key: value for key, value in wanted.items() if key in METHODS[method].model_fields}


def make_loop(method, module=None, data=None, ranks=ALONE, **settings):
    """The real training loop, before its first step."""
    data = data or images()
    spec = resolve(method, None, None, "tensors", SETTINGS | settings)
    described = describe_tensors(data, None)
    sets = divide(spec, TensorSplit(*data), None, ranks.device)
    feed = Feed(sets.train, spec.settings, ranks)
    model = build_model(spec, described, module or network()).to(ranks.device)
    return Loop(spec, model, sets, feed, ranks, new_record("tiny", spec, described, feed))


def finish(loop, folder):
    """Run `loop` to its end, with no saves on the way, and return its history."""
    loop.run(folder, Pacer(float("inf")))
    return loop.journal.history


def snapshot(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_equal_in_float64(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-8, atol=1e-10)
