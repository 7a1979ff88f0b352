import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from reporting.documents import ACCURACY, manifest, row, run, train
from reporting.serving import free_port, served

from fastat.errors import FastatError
from fastat.formats.run import RunRecord
from fastat.reporting.mirror import mirror, tracking_uri
from fastat.reporting.tracking import connect
from fastat.reporting.ui import serve


def tracked():
    with connect(tracking_uri()) as (client, experiment):
        return client.search_runs([experiment])


def curve(found, name):
    with connect(tracking_uri()) as (client, _):
        return sorted((point.step, point.value) for point in client.get_metric_history(found.info.run_id, name))


def test_a_run_is_followed_from_its_start_to_a_second_training():
    seed = run(epochs=4, monitor_every=100)
    studies = [manifest(row("MEP", seed)), manifest(row("again", seed), name="other")]
    record = RunRecord.read(Path(seed.folder, "run.json"))
    shutil.rmtree(seed.folder)
    assert mirror(studies) == 0

    train(seed.state, record, epochs=2)
    assert mirror(studies) == 1
    (running,) = tracked()
    assert (running.info.status, curve(running, "loss")) == ("RUNNING", [(1, 2), (2, 1)])

    run(epochs=4, monitor_every=100)
    assert (mirror(studies), mirror(studies)) == (1, 0)
    (done,) = tracked()
    assert (done.info.run_id, done.info.status) == (running.info.run_id, "FINISHED")
    assert done.info.run_name.startswith("MEP, seed 0, cifar10, resnet18, 8/255")
    assert curve(done, "loss") == [(epoch, 2 / epoch) for epoch in (1, 2, 3, 4)]
    assert [step for step, _ in curve(done, "monitor/pgd10")] == [100, 200, 300, 400]
    assert done.data.metrics["last/autoattack/eps8_255-n10000"] == 0.45
    assert done.data.params["lr"] == "0.1"
    tags = {"commit": "c0ffee1", "data_fingerprint": record.data.fingerprint, "study.other": "again"}
    assert tags.items() <= done.data.tags.items()

    outdated = Path(seed.evaluations[0].file).read_text()
    run(epochs=4, monitor_every=100, started=1.8e9)
    Path(seed.evaluations[0].file).write_text(outdated)
    assert mirror(studies) == 1
    (again,) = tracked()
    assert len(curve(again, "loss")) == 4
    assert {name.split("/")[0] for name in again.data.metrics if "/eps" in name} == {"last"}


def test_changed_studies_leave_nothing_mislabelled_and_a_deleted_database_is_refilled(working_folder):
    first = manifest(row("a", run(epochs=3)))
    mirror([first])
    other = run(epochs=3, images=500, accuracy={"clean": 0.7, "cw:steps=30": 0.3}, radii=[0.031])
    mirror([manifest(row("a", other, run(seed=1, epochs=3)))])
    (found,) = [one for one in tracked() if one.data.params["seed"] == "0"]
    assert {name for name in found.data.metrics if name.startswith("best/")} == {
        *(f"best/{name}/eps8_255-n10000" for name in [*ACCURACY, "worst-of_autoattack_pgd-10"]),
        *(f"best/{name}/eps0.031-n500" for name in ["clean", "cw_steps_30", "worst-of_cw_steps_30"]),
    }
    mirror([first])
    assert {one.data.params["seed"]: "study.study" in one.data.tags for one in tracked()} == {"0": True, "1": False}

    (working_folder / "mlflow.db").unlink()
    with ThreadPoolExecutor(3) as writers:
        assert sorted(writers.map(mirror, [[first]] * 3)) == [0, 0, 1]
    code = f"""
import sys
from fastat.formats.study import Manifest
from fastat.reporting.mirror import mirror
assert mirror([Manifest.model_validate_json({first.model_dump_json()!r})]) == 0 and "mlflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(tracked()) == 1


@pytest.mark.parametrize("silent", [False, True])
def test_a_server_that_is_down_or_silent_is_given_up_quickly(silent, monkeypatch):
    studies = [manifest(row("a", run(epochs=3)))]
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{server.getsockname()[1]}")
        start = time.monotonic()
        with pytest.raises(FastatError, match=r"at http://127\.0\.0\.1:\d+ does not answer$"):
            mirror(studies)
    assert time.monotonic() - start < 30  # with MLflow's own retries it takes minutes


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(FastatError, match="in use"):
        serve(other.getsockname()[1], lambda: None)


@pytest.mark.slow
def test_eight_runs_that_finished_while_the_server_was_down_are_filled_in(monkeypatch, capsys):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    studies = [manifest(row("a", *(run(seed=seed, epochs=5) for seed in range(8))))]
    with pytest.raises(FastatError, match="does not answer"):
        mirror(studies)
    with served(port):
        assert (mirror(studies), mirror(studies)) == (8, 0)
        runs = tracked()
        assert [(one.info.status, len(curve(one, "val_pgd10"))) for one in runs] == [("FINISHED", 5)] * 8
        assert all("best/pgd-10/eps8_255-n10000" in one.data.metrics for one in runs)
        serve(port, lambda: print("refreshed"))
    assert capsys.readouterr().out.startswith(f"refreshed\nhttp://127.0.0.1:{port}/#/experiments/1/runs")


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_ui_is_served_until_it_is_stopped(stop):
    port = free_port()
    with served(port) as (process, printed):
        assert printed.startswith(f"refreshed\nMLflow is at http://127.0.0.1:{port}/#/experiments/1/runs")
        with urlopen(f"http://127.0.0.1:{port}/") as page:
            assert b"MLflow" in page.read()
        process.send_signal(stop)
        assert process.wait(20) == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
