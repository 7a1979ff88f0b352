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
        (CLEAN + "    seeds: 00\n    radii: 4/255\n    notes: One note.\n").encode(),
    ],
)
def test_other_ways_of_typing_give_the_same_runs(folder, typed):
    assert jobs_of(folder, typed) == jobs_of(folder, CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "    data: digits\n", "line 9: the key 'data' is given twice"),
        (CLEAN.replace("    data", "\tdata"), "line 4"),
        (CLEAN + "    test_images: 1:30\n", "test_images: .*got '1:30'"),
        (CLEAN + "    title: no\n", "title: expected text, but this reads as False; put it in quotes"),
        (CLEAN + "    title: 2024-13-01\n", "month must be in"),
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
        ({}, {"compare": "fgsm-r"}, "compare: unknown row 'fgsm-r'; did you mean 'fgsm-rs'?"),
        ({}, {"methods": [{"weights": "w.pth"}], "figures": "curves"}, "every row is imported"),
        ({}, {"figures": ["curve"]}, "did you mean 'curves'?"),
        ({"sources": {"cifar10": "nowhere"}}, {"data": "cifar10"}, "sources.cifar10: nowhere does not exist"),
        ({"sources": {"cifar10": "a", "CIFAR-10": "b"}}, {}, "cifar10 is given twice"),
        ({"sources": {"digits": {"path": ".", "size": 4}}}, {}, "sources.digits: size is for your own data"),
        ({"add_rows": {"jia-tabel-2": "gat"}}, {}, "add_rows: unknown study 'jia-tabel-2'; did you mean 'jia-table-2'"),
        ({"add_rows": {"all_tables": "gta"}}, {}, "add_rows.all_tables, in study jia-table-1: row 0: unknown method"),
        ({}, {"methods": ["mine:Mine"]}, "methods.0: there is no mine.py in"),
        ({}, {"methods": [{"weights": "w.pth", "layout": "wang"}]}, "methods.0: layout: unknown layout 'wang'"),
        ({}, {"methods": [{"weights": "w.pth", "seeds": [1]}]}, "methods.0: unknown key 'seeds'"),
        ({}, {"methods": [{"weights": "w.pth"}]}, "weights: w.pth does not exist"),
        ({}, {"seeds": list(range(1001))}, "seeds: it lists 1,001, and the limit is 1,000"),
        ({}, {"seeds": list(range(1000)), "methods": ["gat"] * 11}, "the limits are 10,000 and 100,000"),
    ],
)
def test_a_fault_is_named_with_its_key(plan, top, study, message):
    with pytest.raises(FastatError, match=f"^params.yaml: .*{re.escape(message)}"):
        plan(top, **study)


def test_a_leading_zero_makes_no_octal_number(folder):
    assert jobs_of(folder, f"{CLEAN}    seeds: [010]".encode()) == jobs_of(folder, f"{CLEAN}    seeds: [10]".encode())


def test_snakemake_refuses_in_one_line_and_starts_nothing(folder):
    output = folder.configure(methods=["fgsm-sr"]).run("snakemake", fails=True)
    assert output.splitlines()[-1].startswith("error: params.yaml: studies.tiny: methods.0: unknown method")
    assert "Traceback" not in output and not folder.files("data") and not folder.files("logs")


def test_the_shipped_default_is_the_demo(monkeypatch):
    monkeypatch.chdir(ROOT)
    experiment = Experiment({})
    assert experiment.chosen == ["demo"]
    assert len(experiment.studies["demo"].lines) == 6
