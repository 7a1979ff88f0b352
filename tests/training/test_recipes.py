"""Defaults are the published settings."""

import pytest
from study_folder import ROOT

from fastat.config.spec import resolve
from fastat.methods.registry import METHODS
from fastat.workflow.studies import Experiment

SHARED = {"batch_size": 128, "momentum": 0.9, "weight_decay": 5e-4, "eps": 8 / 255, "select_on": "validation"}
CIFAR = {"crop": 4, "flip": True, "width": 64}
JIA = SHARED | {"epochs": 110, "lr": 0.1, "schedule": "step", "drops": [100 / 110, 105 / 110], "normalise": False}
LI = SHARED | CIFAR | {"epochs": 100, "lr": 0.1, "schedule": "step", "drops": [0.5, 0.75], "normalise": True}
PGI = {"step_ratio": 1, "confidence": 0.6, "regulariser": 10}
MEP = JIA | PGI | {"decay": 0.3}
DETECTOR = {"check_every": 20, "check_size": 128}
TRIANGLE = SHARED | {"epochs": 30, "schedule": "cyclic", "lr": 0.2, "peak": 0.5, "average": None}
BENCHMARK = SHARED | {"epochs": 100, "schedule": "one-cycle", "lr": 0.1, "average": 0.9995, "select_from": "both"}
PGK = JIA | {"average": 0.999, "select_from": "average"}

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
    ("n-fgsm", "cifar10"): TRIANGLE,
    ("aaer", "cifar10"): TRIANGLE,
    ("elle", "cifar10"): TRIANGLE,
    ("atas", "cifar10"): SHARED | {"epochs": 30, "drops": [24 / 30, 28 / 30], "reset_every": 10, "warm_up": 5 / 30},
    ("fgsm-pgk", "cifar10"): PGK | {"freeze_at": 0.82, "reset_every": 10},
    ("fgsm-pgk", "cifar100"): PGK
    | {"confidence": 0.8, "regulariser": 1, "decay": 0.1, "freeze_at": 0.9, "reset_every": 40},
    ("fgsm-uap", "cifar10"): BENCHMARK,
    ("liet", "cifar10"): BENCHMARK | {"regulariser": 100, "refresh_every": 20},
    ("trades", "cifar10"): {"epochs": 76, "drops": [74 / 76], "weight_decay": 2e-4},
}


@pytest.mark.parametrize(("method", "data"), PUBLISHED)
def test_defaults(method, data):
    resolved, published = resolve(method, "resnet18", None, data, {}).flat(), PUBLISHED[method, data]
    assert {key: resolved[key] for key in published} == published


def test_the_printed_equations_never_reset_the_prior():
    assert resolve("fgsm-mep", "resnet18", None, "cifar100", {"equations": "paper"}).method.reset_every is None


def test_one_study_compares_all_methods_apart_from_the_papers(monkeypatch):
    monkeypatch.chdir(ROOT)
    experiment = Experiment({})
    specs = [line.trainings[0].spec for line in experiment.studies["all-methods"].lines]
    assert {spec.method_name for spec in specs} == METHODS.keys() - {"fastadv"}  # which differs by its recipe alone
    assert {(spec.recipe, spec.settings.select_from) for spec in specs} == {("fastat-benchmark", "both")}
    assert "all-methods" not in experiment.named(["all_tables", "all_figures"])
