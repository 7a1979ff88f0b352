"""What happens to, and beside, a workflow that is under way."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from mlflow import MlflowClient
from reporting.serving import free_port, served
from study_folder import TINY

import fastat
from fastat.formats.weights import WeightsHeader

pytestmark = pytest.mark.slow


@contextmanager
def running(folder):
    workflow = subprocess.Popen(["snakemake"], env=folder.env, start_new_session=True)
    try:
        yield workflow
    finally:
        with suppress(ProcessLookupError):
            os.killpg(workflow.pid, signal.SIGKILL)
        workflow.wait()


def wait_for(workflow, condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert workflow.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    return found


def saved_steps(folder):
    return [json.loads(path.read_text())["step"] for path in folder.files("state/runs/*/run.json")]


def test_a_killed_training_resumes_and_another_rate_starts_afresh(folder, server_down, digits, tmp_path):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    settings = TINY["set"] | {"epochs": 100}
    with running(folder.configure(methods=["fgsm-mep"], set=settings)) as workflow:
        wait_for(workflow, lambda: any(saved_steps(folder)))
        (job,) = (one for one in psutil.Process(workflow.pid).children(recursive=True) if "train" in one.cmdline())
        job.kill()
        assert workflow.wait(60) != 0
    assert "failed   train" in folder.run("fastat", "status")
    assert "resuming" in folder.run("snakemake")
    unbroken = fastat.train(digits, method="fgsm-mep", backbone="small-cnn", out=tmp_path / "run", **settings)
    (resumed,) = folder.files("runs/*/last.safetensors")
    assert WeightsHeader.read(resumed).digest == WeightsHeader.read(unbroken.last).digest
    output = folder.configure(methods=["fgsm-mep"], set=settings | {"lr": 0.01}).run("snakemake")
    assert "epoch 1/100" in output and "resuming" not in output


def test_mlflow_shows_a_run_while_it_trains(folder):
    with running(folder.configure(set=TINY["set"] | {"epochs": 1_000_000})) as workflow:
        wait_for(workflow, lambda: folder.files("state/mlflow.stamp"))
        client = MlflowClient(f"sqlite:///{folder.path / 'mlflow.db'}")
        (run,) = client.search_runs([client.get_experiment_by_name("fastat").experiment_id])
    assert run.info.status == "RUNNING" and "val_pgd10" in run.data.metrics


def test_eight_parallel_jobs_finish_with_the_server_down_and_a_later_sync_fills_it_in(folder):
    port = free_port()
    folder.env["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    assert "MLflow is not up to date" in folder.configure(seeds=list(range(8))).run("snakemake", "--cores", 8)
    with served(port):
        assert "Runs updated: 8" in folder.run("fastat", "sync")
        assert "Runs updated: 0" in folder.run("fastat", "sync")
        client = MlflowClient(folder.env["MLFLOW_TRACKING_URI"])
        runs = client.search_runs([client.get_experiment_by_name("fastat").experiment_id])
    assert [(run.info.status, "best/fgsm/eps8_255-n20" in run.data.metrics) for run in runs] == [("FINISHED", True)] * 8
