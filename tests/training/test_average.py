"""Which weights a run validates, keeps and returns to. The average's arithmetic is among the methods' equations."""

import pytest
import tiny
import torch
from interruptions import outcome, train, train_until

import fastat
from fastat.formats.weights import WeightsHeader
from fastat.methods.fgsm import FgsmRs
from fastat.methods.registry import METHODS
from fastat.training.select import select


def scripted(tmp_path, scores, **settings):
    """Train with these validation scores. Returns the history, and the weights that each validation saw."""
    loop, script, seen = tiny.make_loop("fgsm-rs", data=tiny.images(149), val_size=128, **settings), iter(scores), []

    def accuracies(*_):
        seen.append(tiny.snapshot(loop.model.network))
        return [0.8, next(script)]

    loop.validator.accuracies = accuracies
    history = tiny.finish(loop, tmp_path)
    select(tmp_path)
    return history, seen


def published(folder, name):
    path = folder / f"{name}.safetensors"
    return WeightsHeader.read(path).checkpoint, fastat.load_model(path, tiny.network()).network.state_dict()


def test_averaging_changes_no_step_and_only_the_average_is_validated(tmp_path):
    _, plain = scripted(tmp_path / "plain", [0.3] * 3)
    history, seen = scripted(tmp_path / "one", [0.3, 0.5, 0.4], average=0.9)
    _, both = scripted(tmp_path / "both", [0.3] * 6, average=0.9, select_from="both")
    tiny.assert_identical(both[1::2], plain)
    tiny.assert_identical(both[::2], seen)
    assert not torch.equal(seen[2]["1.running_var"], plain[2]["1.running_var"])
    assert [(epoch.averaged, epoch.unaveraged_pgd10) for epoch in history.epochs] == [(True, None)] * 3
    for name, weights in ("best", seen[1]), ("last", seen[2]):
        checkpoint, tensors = published(tmp_path / "one", name)
        assert checkpoint.averaged
        tiny.assert_identical(tensors, weights)
    assert not published(tmp_path / "plain", "last")[0].averaged


@pytest.mark.parametrize(("second", "winner"), [([0.4, 0.6], 3), ([0.6, 0.4], 2), ([0.6, 0.6], 2)])
def test_best_is_the_better_of_both_and_last_is_the_average(second, winner, tmp_path):
    history, seen = scripted(tmp_path, [0.3, 0.3, *second, 0.4, 0.5], average=0.9, select_from="both")
    (best, best_tensors), (last, last_tensors) = published(tmp_path, "best"), published(tmp_path, "last")
    assert (best.epoch, best.score, best.averaged) == (2, 0.6, winner == 2)
    assert (last.score, last.averaged) == (0.4, True)
    assert [history.epochs[1].val_pgd10, history.epochs[1].unaveraged_pgd10] == second
    tiny.assert_identical([best_tensors, last_tensors], [seen[winner], seen[4]])


def test_a_healthy_average_is_no_recovery_of_the_weights_behind_it(tmp_path):
    loop = tiny.make_loop("fastadv-plus", data=tiny.images(149), val_size=128, check_every=3, average=0.9)
    script = iter([0.45, 0.45, 0.0, 0.45, 0.0, 0.0])  # a check, then the average, in each epoch
    loop.validator.accuracies = lambda *_: [0.8, next(script)]
    assert [(event.kind, event.step) for event in tiny.finish(loop, tmp_path).run.events] == [("collapse", 9)]


class Retreating(FgsmRs):
    def after_batch(self, ctx):
        if ctx.clock.step == 2:
            ctx.keep_weights()
        if ctx.clock.step in (5, 7):
            ctx.roll_back()


def test_a_rollback_restores_weights_statistics_momentum_and_average(monkeypatch):
    monkeypatch.setitem(METHODS, "retreating", Retreating)
    loop, states = tiny.make_loop("retreating", average=0.9), {}
    for epoch in range(3):
        for batch in loop.feed.epoch(epoch, 0):
            loop.train_on(batch)
            loop.method.after_batch(loop.ctx)
            tensors = *loop.model.state_dict().values(), *loop.update.optimiser.velocities, *loop.average.tensors
            states[loop.clock.step] = torch.cat([tensor.flatten() for tensor in tensors])
    assert [step for step, state in states.items() if torch.equal(state, states[2])] == [2, 5, 7]


def test_a_rollback_is_logged_and_survives_a_resume(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "retreating", Retreating)
    train(tmp_path / "whole", "retreating", average=0.9)
    train_until(6, tmp_path / "broken", "retreating", average=0.9)
    record = train(tmp_path / "broken", "retreating", average=0.9).record
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    assert [(rollback.step, rollback.to_step) for rollback in record.rollbacks] == [(5, 2), (7, 2)]
