"""The `fastat train` command under SIGKILL, a full disk and a second copy of itself."""

import multiprocessing
import os
import random
import signal
import time

import pytest
from interruptions import command, outcome, saved_step

from fastat.errors import Interrupted
from fastat.training.state import STATE_FILE

SETTINGS = ["epochs=8", "train_limit=80", "batch_size=4", "val_size=10", "width=8", "precision=fp32", "reset_every=3"]


@pytest.fixture(scope="module")
def start(digits):
    """Starts the command in a new process. These fork from one that has imported torch, which saves seconds each."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["fastat.training.train", "fastat.cli", "pytest"])

    def start(folder, *, save_every=0, largest_file=None):
        arguments = ["train", "--data", digits, "--method", "fgsm-mep", "--backbone", "small-cnn", "--out", folder]
        arguments += ["--device", "cpu", "--save-every", save_every, *(f"--set={setting}" for setting in SETTINGS)]
        started.append(context.Process(target=command, args=(arguments, folder.with_suffix(".log"), largest_file)))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="module")
def unbroken(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    assert exit_code(start(folder, save_every=1000)) == 0
    return outcome(folder)


def exit_code(process):
    process.join(120)
    return process.exitcode


def wait_for(condition, process):
    while not condition():
        assert process.is_alive()
        time.sleep(0.0005)


def advance(process, folder):
    """Wait until the process has saved a step of its own."""
    before = saved_step(folder)
    wait_for(lambda: saved_step(folder) > before, process)


def half_saved(folder):
    return any(folder.glob(f".{STATE_FILE}.*.partial"))


def freeze_in_a_save(process, folder):
    while True:
        wait_for(lambda: half_saved(folder), process)
        os.kill(process.pid, signal.SIGSTOP)
        time.sleep(0.02)
        if half_saved(folder):
            return
        os.kill(process.pid, signal.SIGCONT)


def test_twenty_kills_change_no_bit(start, unbroken, tmp_path):
    folder, moments, in_saves = tmp_path / "run", random.Random(0), 0
    for kill in range(20):
        process = start(folder)
        if kill % 5:  # the others land while the run starts or loads its state
            advance(process, folder)
        time.sleep(moments.uniform(0, 0.05))
        if kill % 5 in (1, 3):
            freeze_in_a_save(process, folder)
        process.kill()
        assert exit_code(process) == -signal.SIGKILL
        in_saves += half_saved(folder) and kill % 5 > 0
    assert in_saves >= 5
    assert exit_code(start(folder, save_every=1000)) == 0
    assert outcome(folder) == unbroken
    assert not any(folder.rglob("*.partial"))


def test_a_full_disk_leaves_the_last_good_state(start, unbroken, tmp_path):
    folder = tmp_path / "run"
    process = start(folder)
    advance(process, folder)
    process.terminate()
    assert exit_code(process) == Interrupted.EXIT_CODE
    good = (folder / STATE_FILE).read_bytes()

    assert exit_code(start(folder, largest_file=len(good) // 2)) == 1
    last_line = folder.with_suffix(".log").read_text().splitlines()[-1]
    assert last_line.startswith("error: cannot save")
    assert last_line.endswith("File too large; the last good state is kept")
    assert (folder / STATE_FILE).read_bytes() == good
    assert not half_saved(folder)

    assert exit_code(start(folder, save_every=1000)) == 0
    assert outcome(folder) == unbroken


def test_a_second_process_is_refused_and_disturbs_nothing(start, unbroken, tmp_path):
    folder = tmp_path / "run"
    first = start(folder)
    freeze_in_a_save(first, folder)
    assert exit_code(start(folder)) == 1
    assert "another process is already working on" in folder.with_suffix(".log").read_text()
    os.kill(first.pid, signal.SIGCONT)
    assert exit_code(first) == 0
    assert outcome(folder) == unbroken
