"""The installed package, away from the checkout: the guide's study, with a foreign checkpoint beside it."""

import csv
import shutil
import subprocess
import sys

import guide
import pytest
import torch
import yaml
from generated import write_source
from mlflow import MlflowClient
from study_folder import ROOT, StudyFolder

from fastat.models.registry import build_own

LABEL = "=Théirs & 50% $(x) <b>"


@pytest.mark.slow
def test_a_study_of_ones_own_from_the_built_wheel(tmp_path, monkeypatch):
    site, folder = tmp_path / "site", StudyFolder(tmp_path / "my études", copy=False)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*pip, *tmp_path.glob("*.whl")], check=True)
    folder.path.mkdir()
    folder.env["PYTHONPATH"] = str(site)
    assert folder.run(sys.executable, "-c", "import fastat; print(fastat.__file__)").startswith(str(site))
    folder.run("fastat", "init", ".")

    guide.write_code(folder.path)
    write_source("cifar10", folder.path / "mes photos/l'été", classes=3, train=6, test=3)
    monkeypatch.chdir(folder.path)
    monkeypatch.syspath_prepend(folder.path)
    torch.save({f"module.{k}": v for k, v in build_own("my_model:build", 3).state_dict().items()}, "leur modèle.pth")
    params = yaml.safe_load(guide.listing("params.yaml"))
    params["sources"]["photos"] = {"path": "mes photos/l'été", "size": 8}
    study = params["studies"]["mine"]
    study |= {"set": {"epochs": 1, "val_size": 3}, "checkpoints": "best", "figures": ["curves", "robustness-time"]}
    study["methods"] = [study["methods"][1], {"weights": "leur modèle.pth", "mean": "none", "label": LABEL}]
    (folder.path / "params.yaml").write_text(yaml.safe_dump(params, allow_unicode=True), "utf-8")
    folder.run("dvc", "repro")

    with (folder.path / "results/mine/table.csv").open(encoding="utf-8") as stream:
        cells = {(one["method"], one["checkpoint"], one["metric"]): one for one in csv.DictReader(stream)}
    assert cells["Warm FGSM", "best", "pgd-10"]["images"] == cells[f"'{LABEL}", "imported", "pgd-10"]["images"] == "9"
    assert (f"'{LABEL}", "imported", "train_seconds") not in cells
    assert "<b>" not in (folder.path / "results/report.html").read_text("utf-8").partition("Théirs")[2][:30]
    if shutil.which("pdflatex"):
        folder.run("pdflatex", "-halt-on-error", "-output-directory", tmp_path, "results/mine/table.tex")
    client = MlflowClient(f"sqlite:///{folder.path / 'mlflow.db'}")
    tracked = client.search_runs([client.get_experiment_by_name("fastat").experiment_id])
    assert {run.data.params["method"]: run.data.params.get("blend") for run in tracked} == {
        "warm:WarmFgsm": "0.5",
        "imported": None,
    }

    # As in a clone, the checkpoint is gone. An edit to the method then plans that method's jobs and no others.
    (folder.path / "leur modèle.pth").unlink()
    (folder.path / "warm.py").write_text(guide.listing("warm.py").replace("ctx.ball.eps)", "ctx.ball.eps / 2)"))
    status = [line.split()[-5:] for line in folder.run("fastat", "status").splitlines()[-3:]]
    assert status == [["trainings", *"0001"], ["imports", *"1000"], ["evaluations", *"1001"]]
