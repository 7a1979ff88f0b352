"""A run that is stopped by a signal continues as if it never was."""

import signal

import pytest
import tiny
from interruptions import outcome, saved_step, train, train_until

import fastat
from fastat.methods.registry import METHODS
from fastat.training.journal import History
from fastat.training.state import STATE_FILE, load_state, save_state

CASES = {method: (method, {}) for method in METHODS} | {
    "bf16": ("fgsm-mep", {"precision": "bf16"}),
    "fp16": ("fgsm-mep", {"precision": "fp16"}),
    "averaged": ("fgsm-rs", {"average": 0.9, "select_from": "both"}),
    "dropout": ("fgsm-rs", {"backbone": tiny.network(dropout=0.5), "monitor_every": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_resuming_within_and_between_epochs_changes_no_bit(case, tmp_path):
    method, changes = CASES[case]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(whole, method, **changes)
    train_until(4, broken, method, **changes)
    train_until(6, broken, method, **changes)
    train(broken, method, **changes)
    assert outcome(broken) == outcome(whole)


def test_a_recovery_under_way_survives_a_resume(tmp_path):
    settings = {"epochs": 6, "eps": 0.1}
    train(tmp_path / "whole", "fastadv-plus", **settings)
    expected = outcome(tmp_path / "whole")
    recovering = next(check["step"] for check in expected["checks"] if check["phase"] == "pgd")
    train_until(recovering - 1, tmp_path / "broken", "fastadv-plus", **settings)
    train(tmp_path / "broken", "fastadv-plus", **settings)
    assert outcome(tmp_path / "broken") == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGURG])
def test_ctrl_c_and_the_schedulers_warning_save_too(number, tmp_path):
    handler = signal.getsignal(number)
    train_until(2, tmp_path, by=number)
    assert (tmp_path / STATE_FILE).exists()
    assert signal.getsignal(number) == handler


def test_a_finished_run_is_not_trained_again_and_keeps_no_state(tmp_path):
    train_until(2, tmp_path)
    state = (tmp_path / STATE_FILE).read_bytes()
    first = train(tmp_path).record
    assert not (tmp_path / STATE_FILE).exists()
    (tmp_path / STATE_FILE).write_bytes(state)  # as a kill just after the last step leaves it
    assert train(tmp_path).record == first
    assert not (tmp_path / STATE_FILE).exists()


@pytest.mark.parametrize(("changes", "reason"), [({"lr": 0.2}, "lr 0.1, not 0.2"), ({"method": "gat"}, "not gat")])
def test_another_run_in_the_same_folder_is_refused(changes, reason, tmp_path):
    train_until(2, tmp_path)
    with pytest.raises(fastat.FastatError, match=f"holds another run.*{reason}"):
        train(tmp_path, **changes)
    assert saved_step(tmp_path) == 2


@pytest.mark.parametrize("field", [{"ranks": 8}, {"precision": "fp16"}, {"device": "cuda"}], ids=str)
def test_a_run_from_other_hardware_is_refused(field, tmp_path):
    train_until(2, tmp_path)
    state = load_state(tmp_path)
    history = History.model_validate_json(state["journal"]["history"])
    history.run.hardware = history.run.hardware.model_copy(update=field)
    state["journal"]["history"] = history.model_dump_json()
    save_state(tmp_path, state)
    with pytest.raises(fastat.FastatError, match="cannot resume on 1 × cpu in fp32"):
        train(tmp_path)


def test_the_state_of_an_older_fastat_is_refused(tmp_path):
    save_state(tmp_path, {"format": 1})
    with pytest.raises(fastat.FastatError, match="made by an older fastat"):
        train(tmp_path)


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
def test_a_damaged_state_is_named(kept, tmp_path):
    train_until(2, tmp_path)
    whole = (tmp_path / STATE_FILE).read_bytes()
    (tmp_path / STATE_FILE).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(fastat.FastatError, match=f"{STATE_FILE} is damaged"):
        train(tmp_path)
