"""Batches, validation, collapse, and numbers that are not finite."""

import pytest
import tiny
import torch
from interruptions import at_step, outcome, train

import fastat
from fastat.formats.run import RUN_FILE, RunRecord
from fastat.methods.registry import METHODS
from fastat.training.collapse import judge
from fastat.training.select import select
from fastat.training.state import load_state
from fastat.training.train import fit
from fastat.training.validation import Validator


def test_the_seed_alone_decides_a_run(tmp_path):
    for number, seed in enumerate([0, 0, 1]):
        with tiny.seeded(number):
            train(tmp_path / str(number), seed=seed)
    first, again, other = (outcome(tmp_path / str(number)) for number in range(3))
    assert first == again
    assert first["weights"].checkpoints["last"].digest != other["weights"].checkpoints["last"].digest


def test_each_epoch_shows_each_training_image_once_and_no_held_out_one():
    images, labels = tiny.images()
    loop = tiny.make_loop("standard", crop=0, flip=False)
    held_out, orders = loop.sets.held_out.take(torch.arange(8)), []
    for epoch in range(2):
        batches = list(loop.feed.epoch(epoch, 0))
        x, y, index = (torch.cat([getattr(batch, part) for batch in batches]) for part in ("x", "y", "index"))
        shown = (x * 255).round().byte()
        source = (torch.cat([shown, held_out])[:, None] == images).flatten(2).all(2).nonzero()[:, 1]
        assert sorted(source.tolist()) == list(range(29))
        assert torch.equal(y, labels[source[:21]])
        assert torch.equal(shown, loop.sets.train.take(index))
        orders.append(index.tolist())
    assert orders[0] != orders[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [129, 5])
def test_a_last_batch_of_one_image_and_a_set_below_one_batch_train(method, count, tmp_path):
    settings = tiny.eventful(method) | {"epochs": 2, "batch_size": 128}
    loop = tiny.make_loop(method, data=tiny.images(count + 8), **settings)
    assert sum(len(batch.x) for batch in loop.feed.epoch(0, 0)) == count
    assert len(tiny.finish(loop, tmp_path).epochs) == 2
    assert not torch.equal(loop.model.network[0].weight, tiny.network()[0].weight)


def test_validation_figures_are_those_of_the_held_out_images(tmp_path):
    loop = tiny.make_loop("fgsm-rs", data=tiny.images(260), val_size=200, eps=0.1)
    last = tiny.finish(loop, tmp_path).epochs[-1]
    held_out = loop.sets.held_out
    measured = fastat.evaluate(loop.model, held_out.images, held_out.labels, eps=0.1, attacks=["pgd-10"]).accuracy
    assert last.val_clean == measured["clean"]
    assert last.val_pgd10 == pytest.approx(measured["pgd-10"], abs=0.02)  # from other random starts
    assert 0.1 < last.val_pgd10 < last.val_clean - 0.1


def test_checks_only_observe_and_are_counted_apart(tmp_path):
    watched = tiny.make_loop("fastadv-plus", tiny.network(dropout=0.5), check_every=2, threshold=1, monitor_every=1)
    plain = tiny.make_loop("fastadv-plus", tiny.network(dropout=0.5), check_every=1000)
    history, plain_history = tiny.finish(watched, tmp_path), tiny.finish(plain, tmp_path)
    tiny.assert_identical(watched.model.state_dict(), plain.model.state_dict())
    assert all(module.training for module in watched.model.modules())
    assert [check.step for check in history.checks if check.by == "detector"] == [2, 4, 6, 8]
    for ours, theirs in zip(history.epochs, plain_history.epochs, strict=True):
        assert ours.training.forward == theirs.training.forward
        assert ours.detector.forward > theirs.detector.forward == 0
        assert ours.validation.forward > theirs.validation.forward
    assert history.run.train_seconds == pytest.approx(
        sum(e.training.seconds + e.detector.seconds for e in history.epochs)
    )


def scripted(loop, accuracies):
    """Have each validation report the next of `accuracies`."""
    script = iter(accuracies)
    loop.validator.accuracies = lambda *_: [0.8, next(script)]
    return loop


def test_a_collapse_is_logged_and_best_stays_before_it(tmp_path):
    loop = tiny.make_loop("fgsm-rs", data=tiny.images(149), val_size=128, epochs=4)
    run = tiny.finish(scripted(loop, [0.45, 0.46, 0.02, 0.44]), tmp_path / "run").run
    assert [(event.kind, event.step) for event in run.events] == [("collapse", 9), ("recovery", 12)]
    chosen = select(tmp_path / "run").checkpoints
    assert {name: (kept.epoch, kept.score) for name, kept in chosen.items()} == {
        "best": (2, 0.46),
        "last": (4, 0.44),
        "recovered": (4, 0.44),
    }
    shorter = tiny.make_loop("fgsm-rs", data=tiny.images(149), val_size=128, epochs=2, drops=[])
    tiny.finish(shorter, tmp_path / "shorter")
    best = fastat.load_model(tmp_path / "run" / "best.safetensors", tiny.network())
    tiny.assert_identical(best.state_dict(), shorter.model.state_dict())


def test_of_equal_scores_the_later_is_best(tmp_path):
    loop = scripted(tiny.make_loop("standard"), [0.5, 0.5, 0.4])
    assert tiny.finish(loop, tmp_path).run.candidates["best"].epoch == 2


def test_fastadv_plus_turns_to_pgd_for_one_interval(tmp_path):
    loop = tiny.make_loop("fastadv-plus", data=tiny.images(28), epochs=1, batch_size=2, check_every=2)
    history = tiny.finish(scripted(loop, [0.45, 0.46, 0.02, 0.44, 0.44, 0.44]), tmp_path)
    assert [check.phase for check in history.checks] == ["fgsm", "fgsm", "fgsm", "pgd", "fgsm"]
    assert history.epochs[0].training.forward == 2 * (8 * 2 + 2 * 11)


@pytest.mark.parametrize(
    ("accuracy", "images", "peak", "collapsed", "event"),
    [
        (0.09, 1000, 0.4, False, "collapse"),
        (0.11, 1000, 0.4, False, None),
        (0.0, 8, 0.4, False, None),
        (0.0, 1000, 0.14, False, None),
        (0.19, 1000, 0.4, True, None),
        (0.2, 1000, 0.4, True, "recovery"),
    ],
)
def test_what_counts_as_a_collapse(accuracy, images, peak, collapsed, event):
    assert judge(accuracy, images, peak, 10, collapsed) == event


def test_a_run_can_collapse_before_it_was_ever_robust():
    assert judge(0.01, 1000, peak=0.12, classes=10, collapsed=False, fit=0.32) == "collapse"
    assert judge(0.12, 1000, peak=0.12, classes=10, collapsed=True) is None  # a constant guess is no recovery
    assert judge(0.08, 1000, peak=0.1, classes=200, collapsed=False, fit=0.95) is None  # plain overfitting


@pytest.mark.parametrize(("method", "events"), [("fgsm-at", ["collapse"]), ("standard", [])])
def test_fitting_ones_own_examples_alone_is_a_collapse(method, events, digits, tmp_path, monkeypatch):
    monkeypatch.setattr(Validator, "accuracies", lambda *_: [0.9, 0.0])
    run = fastat.train(digits, method=method, backbone="small-cnn", out=tmp_path, epochs=2, batch_size=32)
    assert [event.kind for event in run.record.events] == events


@pytest.mark.parametrize("method", METHODS)
def test_a_diverging_run_stops_with_advice(method, tmp_path):
    with pytest.raises(fastat.FastatError, match=r"not finite.*lower lr"):
        train(tmp_path, method, lr=1e30)
    assert not any(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("step", [4, 9])
def test_weights_spoilt_after_a_finite_loss_are_never_saved(step, tmp_path):
    def spoil(loop):
        loop.update.weights[0].detach().fill_(torch.nan)

    with at_step(step, spoil), pytest.raises(fastat.FastatError, match="not finite"):
        fit(tiny.images(), "fgsm-rs", "small-cnn", None, tiny.SETTINGS, tmp_path, device="cpu", save_every=0)
    assert all(tensor.isfinite().all() for tensor in load_state(tmp_path)["model"].values())
    record = RunRecord.read(tmp_path / RUN_FILE)
    assert (record.step, record.finished) == (step - 1, False)
