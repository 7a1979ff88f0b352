"""Defaults are the published settings."""

import pytest

from fastat.config.spec import resolve

SHARED = {"batch_size": 128, "momentum": 0.9, "weight_decay": 5e-4, "eps": 8 / 255, "select_on": "validation"}
CIFAR = {"crop": 4, "flip": True, "width": 64}
JIA = SHARED | {"epochs": 110, "lr": 0.1, "schedule": "step", "drops": [100 / 110, 105 / 110], "normalise": False}
LI = SHARED | CIFAR | {"epochs": 100, "lr": 0.1, "schedule": "step", "drops": [0.5, 0.75], "normalise": True}
PGI = {"step_ratio": 1, "confidence": 0.6, "regulariser": 10}
MEP = JIA | PGI | {"decay": 0.3}
DETECTOR = {"check_every": 20, "check_size": 128}

PUBLISHED = {
    ("fgsm-mep", "cifar10"): MEP | CIFAR | {"reset_every": 40, "clip_norm": None},
    ("fgsm-mep", "cifar100"): MEP | CIFAR | {"reset_every": 10, "clip_norm": None},
    ("fgsm-mep", "tiny-imagenet"): MEP | {"reset_every": 10, "clip_norm": 10, "crop": 0, "flip": False},
    ("fgsm-bp", "imagenet"): PGI | {"epochs": 90, "drops": [1 / 3, 2 / 3], "lr": 0.1, "weight_decay": 5e-4},
    ("fgsm-rs", "cifar10"): JIA | CIFAR | {"step_ratio": 1.25, "confidence": 1, "regulariser": 0},
    ("free-at", "cifar10"): {"replays": 8},
    ("free-at", "imagenet"): {"replays": 4},
    ("fastadv", "cifar10"): SHARED | {"epochs": 30, "schedule": "cyclic", "lr": 0.2, "peak": 12 / 30},
    ("fastadv-plus", "cifar10"): LI | DETECTOR | {"threshold": 0.1},
    ("fastadv-plus", "cifar100"): LI | DETECTOR | {"threshold": 0.05},
    ("fastadv-w", "tiny-imagenet"): LI | DETECTOR | {"threshold": 0.05, "switch": 0.7},
}


@pytest.mark.parametrize(("method", "data"), PUBLISHED)
def test_defaults(method, data):
    resolved, published = resolve(method, "resnet18", None, data, {}).flat(), PUBLISHED[method, data]
    assert {key: resolved[key] for key in published} == published


def test_the_printed_equations_never_reset_the_prior():
    assert resolve("fgsm-mep", "resnet18", None, "cifar100", {"equations": "paper"}).method.reset_every is None
