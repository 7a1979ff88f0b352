"""Run ids change with all that determines a run, and with nothing else."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastat.config.identity import run_id
from fastat.config.settings import Settings
from fastat.config.source import family_digest, source_digest
from fastat.config.spec import resolve
from fastat.methods.registry import METHODS

OTHER_VALUES = {
    "epochs": 3,
    "batch_size": 64,
    "lr": 0.2,
    "schedule": "cyclic",
    "drops": [0.5],
    "peak": 0.5,
    "momentum": 0.8,
    "weight_decay": 0,
    "crop": 2,
    "flip": False,
    "normalise": True,
    "eps": 0.031,
    "switch": 0.5,
    "width": 16,
    "preact": "rice",
    "seed": 1,
    "early_eps": 0,
    "ramp": 0.5,
    "muon": 0.05,
    "clip_norm": 1,
    "average": 0.9,
    "select_from": "both",
    "compile": "eager",
    "train_limit": 100,
    "val_size": 10,
    "select_on": "test",
    "monitor_every": 5,
    "precision": "fp32",
    "miniature": True,
    "decay": 0.5,
    "reset_every": None,
}
CHANGES = st.sets(st.sampled_from(sorted(OTHER_VALUES)), max_size=4)


def id_of(keys=(), method="fgsm-mep", backbone="resnet18", data="d"):
    return run_id(resolve(method, backbone, "jia", "cifar10", {key: OTHER_VALUES[key] for key in keys}), data)


def test_every_setting_and_choice_changes_the_id():
    assert {*OTHER_VALUES, "pretrained"} >= Settings.model_fields.keys()
    ids = [id_of([key]) for key in OTHER_VALUES] + [id_of(method=name) for name in METHODS]
    ids += [id_of(backbone="preact-resnet18"), id_of(backbone="wrn-34-10"), id_of(data="e")]
    ids += [run_id(resolve("gat", "torchvision:vgg11", None, "", {"pretrained": on}), "d") for on in (False, True)]
    assert len(set(ids)) == len(ids)


@given(CHANGES, CHANGES)
def test_ids_are_equal_exactly_when_settings_are(first, second):
    assert (id_of(sorted(first)) == id_of(sorted(second, reverse=True))) == (first == second)


def test_a_new_setting_at_its_neutral_value_changes_no_id():
    class Later(Settings):
        averaging: float = 0.0

    spec = resolve("fgsm-mep", "resnet18", "jia", "cifar10", {})

    def later_id(**values):
        settings = Later(**spec.settings.model_dump(), **values)
        return run_id(replace(spec, settings=settings), "d")

    assert later_id() == id_of() != later_id(averaging=0.9)


def test_neutral_values_never_change():
    """Ids leave them out, so a changed one would give an old run's id to a different run."""
    released = {
        "seed": 0,
        "pretrained": False,
        "early_eps": None,
        "ramp": 0,
        "muon": None,
        "clip_norm": None,
        "average": None,
        "select_from": "average",
        "compile": "auto",
        "train_limit": None,
        "val_size": None,
        "select_on": "validation",
        "monitor_every": 0,
        "precision": "auto",
        "miniature": False,
    }
    assert {key: field.default for key, field in Settings.model_fields.items() if not field.is_required()} == released


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        ('"""Words."""\ndef f(x):\n    """More."""\n    return (\n        x * 2  # twice\n    )\n', True),
        ("def f(x):\n    return x * 2.0\n", False),
        ("def f(x):\n    return x ** 2\n", False),
    ],
)
def test_source_digests_ignore_only_words_and_layout(edited, same):
    assert (source_digest(edited) == source_digest("def f(x): return x*2")) == same


def test_a_family_includes_the_files_that_it_draws_on(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for package, factor, unused in ("one", 2, 0), ("two", 2, 1), ("three", 3, 0):
        (tmp_path / package).mkdir()
        (tmp_path / package / "base.py").write_text(f"FACTOR = {factor}\n")
        (tmp_path / package / "unused.py").write_text(f"OTHER = {unused}\n")
        (tmp_path / package / "method.py").write_text("from .base import FACTOR\ndef step(): return FACTOR\n")
        digests.append(family_digest(__import__(f"{package}.method").method.step))
    assert digests[0] == digests[1] != digests[2]
