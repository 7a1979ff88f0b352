"""No stale result and no needless training, with a real DVC remote."""

import csv
import json
import shutil

import pytest
import yaml
from generated import write_source
from study_folder import ROOT, TINY, StudyFolder

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dvc")]


def with_lr(folder, lr):
    return folder.configure(methods=[{"method": "fgsm-rs", "label": "RS", "set": {"lr": lr}}, "standard"])


def reported(folder, label="RS"):
    """The record of the run behind a row of the table. The headline must be that run's too."""
    with (folder.path / "results/tiny/table.csv").open() as stream:
        (cell,) = (one for one in csv.DictReader(stream) if (one["method"], one["metric"]) == (label, "clean"))
    (path,) = folder.files(f"runs/*{cell['runs']}/run.json")
    (result,) = path.parent.glob("evaluations/*")
    headline = json.loads((folder.path / f"metrics/tiny/{label}.best.json").read_text())
    assert headline["clean"] == round(100 * json.loads(result.read_text())["accuracy"]["clean"], 2)
    return json.loads(path.read_text())


def commit(folder, message):
    folder.run("git", "add", "-A")
    folder.run("git", "commit", "-qm", message)


def start(folder, server_down):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    folder.run("git", "init", "-q", "-b", "main")
    commit(folder, "Start")


@pytest.fixture(scope="module")
def origin(tmp_path_factory, server_down):
    """A repository with two commits, for the rates 0.1 and 0.01, both pushed."""
    root = tmp_path_factory.mktemp("origin")
    folder = with_lr(StudyFolder(root / "origin"), 0.1)
    start(folder, server_down)
    folder.run("dvc", "remote", "add", "--default", "store", root / "store")
    folder.run("snakemake")
    assert folder.epochs_trained() == 2
    for lr, epochs in (0.1, 2), (0.01, 3):  # after a finished Snakemake run; then with one row's setting edited
        with_lr(folder, lr).run("dvc", "repro")
        assert (reported(folder)["settings"]["lr"], folder.epochs_trained()) == (lr, epochs)
        commit(folder, f"Rate {lr}")
        folder.run("dvc", "push")
    return folder


@pytest.fixture
def clone(origin, tmp_path, server_down):
    origin.run("git", "clone", "-q", ".", tmp_path / "clone")
    folder = StudyFolder(tmp_path / "clone", copy=False)
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    folder.run("dvc", "pull")
    return folder


def test_clone_pull_and_edit(clone):
    assert "1 of 1 steps" in clone.run("dvc", "repro")
    assert reported(clone)["settings"]["lr"] == 0.01
    for lr, epochs in (0.1, 0), (0.05, 1):  # back to an earlier value; then to a new one
        with_lr(clone, lr).run("dvc", "repro")
        assert (reported(clone)["settings"]["lr"], clone.epochs_trained()) == (lr, epochs)


def test_an_added_attack_in_a_clone_repeats_no_other(clone):
    params = yaml.safe_load((clone.path / "params.yaml").read_text())
    clone.configure(methods=params["studies"]["tiny"]["methods"], attacks=["fgsm", "cw"]).run("dvc", "repro")
    assert len(clone.files("state/outcomes/*")) == 2  # cw, for each of two runs


def test_an_old_commit_and_an_edit_to_the_value_last_run(clone):
    with_lr(clone, 0.05).run("dvc", "repro")
    commit(clone, "Rate 0.05")
    clone.run("git", "checkout", "-q", "HEAD~2")
    clone.run("dvc", "pull")
    assert "1 of 1 steps" in clone.run("dvc", "repro")
    assert reported(clone)["settings"]["lr"] == 0.1
    with_lr(clone, 0.05).run("dvc", "repro")
    assert (reported(clone)["settings"]["lr"], clone.epochs_trained()) == (0.05, 1)


def test_dvc_exp_run_costs_no_run_of_a_direct_snakemake_call(clone):
    before = set(clone.files("runs/**/*.*"))
    side = TINY | {"methods": [{"method": "fgsm-rs", "label": "RS", "set": {"lr": 0.05}}]}
    params = yaml.safe_load((clone.path / "params.yaml").read_text())
    clone.configure({"studies": params["studies"] | {"side": side}}).run("snakemake", "side")
    direct = {path: path.read_bytes() for path in set(clone.files("runs/**/*.*")) - before}
    assert direct and clone.epochs_trained() == 1

    # An experiment on something else, which has no use for the direct run.
    clone.run("dvc", "exp", "run", "--set-param", "+studies.tiny.title=Other")
    assert {path: path.read_bytes() for path in direct} == direct
    with_lr(clone, 0.05).run("dvc", "exp", "run")
    assert (reported(clone)["settings"]["lr"], clone.epochs_trained()) == (0.05, 1)


def test_a_changed_method_source_retrains_that_method_alone(clone, tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    clone.env["PYTHONPATH"] = str(tmp_path / "src")
    method = tmp_path / "src/fastat/methods/fgsm.py"
    method.write_text("# A comment.\n" + method.read_text().replace("One FGSM step", "A step"))
    assert "1 of 1 steps" in clone.run("dvc", "repro")
    before = reported(clone)["id"], reported(clone, "standard")["id"]
    method.write_text(
        method.read_text().replace("ctx.ball.random_start(batch.x)", "ctx.ball.random_start(batch.x) / 2")
    )
    clone.run("dvc", "repro")
    assert reported(clone)["id"] != before[0] and reported(clone, "standard")["id"] == before[1]
    assert clone.epochs_trained() == 1


def test_changed_source_images_retrain_and_a_missing_source_does_not(folder, server_down, tmp_path):
    source = write_source("cifar10", tmp_path / "my images")
    rows = [{"method": "fgsm-rs", "label": "RS"}]
    folder.configure({"sources": {"mine": str(source)}}, data="mine", methods=rows, set=TINY["set"] | {"val_size": 10})
    start(folder, server_down)
    folder.run("dvc", "repro")
    before = reported(folder)["data"]["fingerprint"]

    source.rename(tmp_path / "elsewhere")
    assert "1 of 1 steps" in folder.run("dvc", "repro")
    (tmp_path / "elsewhere").rename(source)

    first, second = sorted(source.rglob("train/*/*.png"))[:2]
    first.write_bytes(second.read_bytes())
    folder.run("dvc", "repro")
    assert reported(folder)["data"]["fingerprint"] != before and folder.epochs_trained() == 2
