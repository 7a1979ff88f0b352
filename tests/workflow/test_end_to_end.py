"""The main job, through the real DVC, Snakemake and MLflow."""

import csv
import json
import shutil

from mlflow import MlflowClient

import fastat


def test_from_raw_data_to_a_table_and_back(folder, monkeypatch):
    study = {"methods": ["fgsm-mep", "fastadv-plus"], "checkpoints": ["best", "last"], "attacks": ["pgd-10"]}
    folder.configure(**study | {"test_images": None})
    folder.run("git", "init", "-q")
    folder.run("git", "add", "-A")
    folder.run("git", "commit", "-qm", "Start")
    assert "pgd-10" in folder.run("dvc", "repro")
    assert folder.epochs_trained() == 2

    # The table says what the Python interface measures on the published weights.
    (weights,), (data,) = folder.files("runs/*fgsm-mep*/last.safetensors"), folder.files("data/*")
    measured = fastat.evaluate(fastat.load_model(weights), *fastat.load_split(data, "test"), attacks=["pgd-10"])
    with (folder.path / "results/tiny/table.csv").open() as stream:
        cells = {(one["method"], one["checkpoint"], one["metric"]): one["mean"] for one in csv.DictReader(stream)}
    for name, accuracy in measured.accuracy.items():
        assert round(float(cells["fgsm-mep", "last", name]), 2) == round(100 * accuracy, 2)
    shown = json.loads(folder.run("dvc", "metrics", "show", "--json"))[""]["data"]
    assert shown["metrics/tiny/fgsm-mep.best.json"]["data"]["images"] == 360

    client = MlflowClient(f"sqlite:///{folder.path / 'mlflow.db'}")
    tracked = client.search_runs([client.get_experiment_by_name("fastat").experiment_id])
    commit = folder.run("git", "rev-parse", "HEAD").strip()
    assert [run.info.status for run in tracked] == ["FINISHED"] * 2
    for run in tracked:
        assert commit in run.data.tags.values() and data.name.removeprefix("digits-") in run.data.tags.values()
        assert {"val_pgd10", "best/pgd-10/eps8_255-n360", "last/pgd-10/eps8_255-n360"} <= run.data.metrics.keys()

    # Nothing changed: no job but the report. Then an attack's setting: nothing is trained.
    assert "1 of 1 steps" in folder.run("dvc", "repro")
    folder.configure(**study | {"attacks": ["pgd-10:step=1/255"], "checkpoints": ["best"]})
    assert "pgd-10:step=1/255" in folder.run("dvc", "repro")
    assert folder.epochs_trained() == 2
    folder.run("dvc", "plots", "show")
    assert "fastadv-plus" in (folder.path / "dvc_plots/index.html").read_text()


def test_lost_files_come_back_and_a_failure_leaves_no_old_table(folder, server_down):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    assert "MLflow is not up to date" in folder.configure().run("snakemake")
    (weights,), (result,) = folder.files("runs/*/best.safetensors"), folder.files("runs/*/evaluations/*")
    before = weights.read_bytes()
    weights.unlink()
    shutil.rmtree(folder.path / "data")
    folder.run("snakemake")
    assert (weights.read_bytes(), folder.epochs_trained()) == (before, 1)

    # Trained again, a run's results are made again: on a GPU its weights would differ.
    weights.unlink()
    shutil.rmtree(folder.path / "state/runs")
    folder.run("snakemake")
    started = json.loads(weights.with_name("run.json").read_text())["started"]
    assert (json.loads(result.read_text())["weights"]["run"]["started"], folder.epochs_trained()) == (started, 2)

    folder.configure({"set": {"lr": 1e30, "epochs": 3}})
    assert "not finite" in folder.run("snakemake", fails=True)
    assert not folder.files("results/tiny") and not folder.files("results/report.html")
    assert not folder.files("metrics/*/*")
