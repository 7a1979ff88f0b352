"""The commands, by hand."""

import csv
import json
import subprocess
import sys

import pytest
from generated import write_source
from study_folder import ROOT

from fastat.cli import main

QUICK = ["--set", "epochs=2", "--set", "train_limit=200", "--set", "lr=5e-2", "--set", "eps=16/255"]


@pytest.fixture
def fastat(monkeypatch, capsys, tmp_path):
    """Runs a command in an empty folder, and returns its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fastat", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fastat", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "evaluate" in done.stdout and "typer" in imported
    assert not imported & {"torch", "numpy", "pydantic", "mlflow"}


def test_from_raw_data_to_a_table(fastat, tmp_path):
    train = ["train", "--data", "data", "--method", "FGSM-MEP", "--backbone", "small-cnn", "--out", "run", *QUICK]
    assert fastat("prepare", "digits", "--out", "data")[0] == fastat(*train)[0] == 0
    left = {path.name for path in (tmp_path / "run").iterdir()}
    assert left >= {"best.safetensors", "last.safetensors", "metrics.jsonl", "run.json"}
    assert "already trained" in fastat(*train)[1]
    assert "epoch 2, pgd-10" in fastat("select", "run")[1]

    evaluate = [
        "evaluate",
        "run/last.safetensors",
        "--data",
        "data",
        "--attack",
        "cw",
        "--limit",
        50,
        "--out",
        "r.json",
    ]
    assert "on 50 of 360 test images, at eps 16/255" in fastat(*evaluate)[1]
    accuracy = json.loads((tmp_path / "r.json").read_text())["accuracy"]
    assert list(accuracy) == ["clean", "cw", "worst-case"]
    assert f"{100 * accuracy['cw']:.2f}" in fastat("report", "r.json", "--out", "table")[1]
    assert (tmp_path / "table/table.tex").exists()


def test_imported_weights_stand_beside_trained_ones_with_no_claim_about_their_training(fastat, tmp_path):
    write_source("cifar10", tmp_path / "mes photos", classes=2, train=8, test=4)
    data = "--data", "mes photos", "--size", 8
    model = "--backbone", "small-cnn"
    for command in (
        ["train", *data, *model, "--method", "fgsm-rs", "--set", "epochs=1", "--set", "eps=4/255", "--out", "run"],
        ["export", "run/best.safetensors", "--out", "theirs.pt"],
        ["import", "theirs.pt", *data, *model, "--out", "back"],
        ["evaluate", "run/best.safetensors", *data, "--attack", "fgsm", "--eps", "8/255", "--out", "r/a.json"],
        ["evaluate", "back/imported.safetensors", *data, "--attack", "fgsm", "--out", "r/b.json"],
        ["report", "r", "--compare", "fgsm-rs", "--out", "table"],
    ):
        code, output = fastat(*command)
        assert code == 0, output
    assert "Imported from theirs.pt (no normalisation)" in output
    with (tmp_path / "table/table.csv").open() as stream:
        cells = {(one["method"], one["checkpoint"], one["metric"]): one for one in csv.DictReader(stream)}
    ours, theirs = cells["fgsm-rs", "best", "worst-case"], cells["theirs", "imported", "worst-case"]
    assert (theirs["mean"], theirs["difference"]) == (ours["mean"], "0.0")
    for key in "train_eps", "selected_on", "hardware":
        assert ours[key] and not theirs[key]
    assert ("theirs", "imported", "train_seconds") not in cells
    assert "give the --size" in fastat("evaluate", "run/best.safetensors", *data[:2])[1]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("methods", "fastadv-w"),
        ("recipes", "li"),
        ("backbones", "wrn-34-10"),
        ("attacks", "fab"),
        ("datasets", "digits"),
    ],
)
def test_list(fastat, kind, name):
    assert name in [line.split()[0] for line in fastat("list", kind)[1].splitlines()]


def test_list_studies(fastat, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert {"demo", "li-table-4"} <= set(fastat("list", "studies")[1].split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare cifar --out d", "did you mean 'cifar10'?"),
        ("prepare no/such --out d", "no/such: no such file"),
        ("train --data nowhere --method pgd-at --backbone resnet18 --out r", "nowhere"),
        ("train --data DATA --method pgd --backbone resnet18 --out r", "did you mean 'pgd-at'?"),
        ("train --data DATA --method pgd-at --backbone resnet18 --out r --set epochs", "expected KEY=VALUE"),
        ("train --data DATA --method pgd-at --backbone resnet18 --out r --set eps=8", "did you mean 8/255?"),
        ("train --data DATA --method pgd-at --backbone resnet18 --out r --set val_size=9999", "val_size"),
        ("select nowhere", "nowhere is not a run"),
        ("evaluate nowhere.safetensors --data DATA", "nowhere.safetensors"),
        ("evaluate DATA/dataset.json --data DATA", "is not a fastat weight file"),
        ("evaluate DATA --data DATA", "is not a fastat weight file"),
        ("evaluate w --data DATA --eps 8/0", "--eps: '8/0' is not a finite number"),
        ("import nowhere.pth --data DATA --backbone resnet18 --out r", "nowhere.pth: no such file"),
        ("import w.pth --data DATA --backbone resnet18 --out r --clean-accuracy high", "clean_accuracy: 'high'"),
        ("export nowhere.safetensors --out m.onnx", "must end in .pt"),
        ("export nowhere.safetensors --out m.pt", "nowhere.safetensors"),
        ("init DATA/dataset.json", "dataset.json is in the way"),
        ("report nowhere.json", "nowhere.json"),
        ("list method", "did you mean 'methods'?"),
        ("list studies", "no params.yaml here"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(fastat, digits, tmp_path, command, message):
    code, output = fastat(*(word.replace("DATA", str(digits)) for word in command.split()))
    assert (code, len(output.splitlines())) == (1, 1) and message in output
    assert not list(tmp_path.iterdir())
