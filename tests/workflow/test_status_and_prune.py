import json
import os
import signal
import subprocess
import time

from study_folder import TINY


def counts(output, kind):
    (line,) = (line for line in output.splitlines() if kind in line)
    return dict(zip(["done", "running", "failed", "left"], map(int, line.split()[-4:]), strict=True))


def test_status_tells_done_running_failed_and_left_apart(folder, server_down):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    rows = ["standard", {"method": "fgsm-rs", "set": {"lr": 1e30, "epochs": 3}}]
    folder.configure(methods=rows).run("snakemake", "--keep-going", fails=True)
    folder.configure(methods=[*rows, {"method": "fgsm-at", "set": {"epochs": 100_000}}, "pgd-at"])
    dry = folder.run("snakemake", "--summary")
    (target,) = (word for word in dry.split() if "fgsm-at" in word and word.endswith("finished"))
    record = (folder.path / target).with_name("run.json")
    workflow = subprocess.Popen(["snakemake", target], env=folder.env, start_new_session=True)
    try:
        while not (record.exists() and json.loads(record.read_text())["step"]):
            assert workflow.poll() is None
            time.sleep(0.1)
        output = folder.run("fastat", "status")
    finally:
        os.killpg(workflow.pid, signal.SIGINT)  # as Ctrl-C does
        workflow.wait(60)
    assert counts(output, "trainings") == {"done": 1, "running": 1, "failed": 1, "left": 1}
    assert counts(output, "evaluations") == {"done": 1, "running": 0, "failed": 0, "left": 3}
    (log,) = folder.files("logs/train/*fgsm-rs*")
    assert f"log: {log.relative_to(folder.path)}" in output and "not finite" in output
    assert "stopped  train digits-small-cnn-fgsm-at" in folder.run("fastat", "status")


def test_prune_asks_first_and_removes_only_what_no_study_uses(folder, server_down):
    folder.env["MLFLOW_TRACKING_URI"] = server_down
    folder.configure(methods=["standard", "fgsm-rs"]).run("snakemake")
    imagenet = folder.path / "runs/imagenet-resnet50-fgsm-bp-0123456789abcdef"
    imagenet.mkdir()
    (imagenet / "run.json").touch()
    before = folder.files("runs/*") + folder.files("state/runs/*")

    # Another study still has `standard`; neither miniature nor ImageNet's missing source gives anything up.
    studies = {"tiny": TINY | {"methods": ["pgd-at"]}, "other": TINY | {"methods": ["standard"]}}
    assert "Every run" in folder.configure({"miniature": True, "studies": studies}).run("fastat", "prune")
    folder.configure({"studies": studies})
    listed = folder.run("fastat", "prune", input="\n")
    assert "fgsm-rs" in listed and "standard" not in listed and "imagenet" not in listed
    assert folder.files("runs/*") + folder.files("state/runs/*") == before
    folder.run("fastat", "prune", input="y\n")
    kept = [path for path in before if "fgsm-rs" not in path.name]
    assert folder.files("runs/*") + folder.files("state/runs/*") == kept
