"""params.yaml as people type it, and what is refused before any job starts."""

import re

import pytest
from study_folder import ROOT, TINY

from fastat.errors import FastatError
from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment

CLEAN = """run: [s]
studies:
  s:
    data: cifar10
    backbone: resnet18
    methods: [fgsm-mep, fastadv-plus]
    set: {weight_decay: 0.0001, eps: 0.01568627450980392}
    attacks: [pgd-10, autoattack]
"""


def jobs_of(folder, text):
    (folder.path / "params.yaml").write_bytes(text)
    plan = Plan(Experiment({}))
    return plan.files("s")


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("0.0001", "1e-4").replace("0.01568627450980392", "4/255").encode(),
        CLEAN.replace("fgsm-mep", "FGSM-MEP").replace("fastadv-plus", "FastAdv+").encode(),
        CLEAN.replace("cifar10", "CIFAR-10").replace("resnet18", "ResNet-18").encode(),
        CLEAN.replace("pgd-10, autoattack", "AutoAttack, PGD10").replace("[s]", "s").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
    ],
)
def test_other_ways_of_typing_give_the_same_runs(folder, typed):
    assert jobs_of(folder, typed) == jobs_of(folder, CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "    data: digits\n", "line 9: the key 'data' is given twice"),
        (CLEAN.replace("    data", "\tdata"), "line 4"),
        ("", "expected keys"),
    ],
)
def test_a_broken_file_is_named_with_its_line(folder, text, message):
    with pytest.raises(FastatError, match=f"params.yaml: .*{message}"):
        jobs_of(folder, text.encode())


@pytest.mark.parametrize(
    ("top", "study", "message"),
    [
        ({"studys": {}}, {}, "unknown key 'studys'; did you mean 'studies'?"),
        ({"run": ["tini"]}, {}, "run: unknown study 'tini'; did you mean 'tiny'?"),
        ({"sources": {"cifar1O": "x"}}, {}, "sources.cifar1O: no study uses it"),
        ({"studies": {"../up": TINY}}, {}, "'../up' cannot be a name"),
        ({"studies": {"train": TINY}}, {}, "studies.train: that name is taken"),
        ({"recipes": {"spare": {"epocs": 3}}}, {}, "recipes.spare: unknown setting 'epocs'; did you mean 'epochs'?"),
        ({"recipes": {"jia": {"flip": False}}}, {}, "recipes.jia: that name is taken"),
        ({"set": {"epoch": 3}}, {}, "set, in study tiny: methods.0: unknown fgsm-rs setting 'epoch'"),
        ({"miniature": "maybe"}, {}, "miniature: "),
        ({}, {"atacks": []}, "studies.tiny: unknown key 'atacks'; did you mean 'attacks'?"),
        ({}, {"methods": ["fgsm-rs", "fgsm-mpe"]}, "methods.1: unknown method 'fgsm-mpe'; did you mean 'fgsm-"),
        ({}, {"methods": ["fgsm-rs", "FGSM-RS"]}, "two rows are both 'fgsm-rs'"),
        ({}, {"backbone": "resnet81"}, "did you mean 'resnet18'?"),
        ({}, {"data": "digit"}, "did you mean 'digits'?"),
        ({}, {"recipe": "jai"}, "did you mean 'jia'?"),
        ({}, {"set": {"epoch": 3}}, "setting 'epoch'; did you mean 'epochs'?"),
        ({}, {"set": {"decay": 0.3}}, "unknown fgsm-rs setting 'decay'"),
        (
            {},
            {"set": {"eps": 8}},
            "eps: pixels lie in [0, 1], so a radius of 8 covers every image; did you mean 8/255?",
        ),
        ({}, {"set": {"epochs": 0}}, "epochs: input should be greater than or equal to 1"),
        ({}, {"set": {"epochs": True}}, "epochs: expected a whole number"),
        ({}, {"set": {"lr": "fast"}}, "lr: 'fast' is not a finite number"),
        ({}, {"set": {"schedule": "cylic"}}, "'cyclic'"),
        ({}, {"set": {"val_size": 5000}}, "val_size: 5000 leaves too few"),
        ({}, {"set": {"seed": 1}}, "list them as `seeds"),
        ({}, {"seeds": [1, 1]}, "seeds: 1 is listed twice"),
        ({}, {"attacks": ["autoatack"]}, "attacks: unknown attack 'autoatack'; did you mean 'autoattack'?"),
        ({}, {"attacks": ["pgd-0"]}, "attack pgd-0: steps"),
        ({}, {"attacks": [{"name": "cw", "stepz": 3}]}, "setting of cw 'stepz'; did you mean 'step"),
        ({}, {"checkpoints": ["bset"]}, "did you mean 'best'?"),
        ({}, {"figures": ["curve"]}, "did you mean 'curves'?"),
        ({"sources": {"cifar10": "nowhere"}}, {"data": "cifar10"}, "sources.cifar10: nowhere does not exist"),
    ],
)
def test_a_fault_is_named_with_its_key(plan, top, study, message):
    with pytest.raises(FastatError, match=f"^params.yaml: .*{re.escape(message)}"):
        plan(top, **study)


def test_snakemake_refuses_in_one_line_and_starts_nothing(folder):
    output = folder.configure(methods=["fgsm-sr"]).run("snakemake", fails=True)
    assert output.splitlines()[-1].startswith("error: params.yaml: studies.tiny: methods.0: unknown method")
    assert "Traceback" not in output and not folder.files("data") and not folder.files("logs")


def test_the_shipped_default_is_the_demo(monkeypatch):
    monkeypatch.chdir(ROOT)
    experiment = Experiment({})
    assert experiment.chosen == ["demo"]
    assert len(experiment.studies["demo"].lines) == 6
