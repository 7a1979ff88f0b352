"""Whole runs of the real loop in float64, replayed update by update from the published equations."""

from dataclasses import dataclass
from itertools import cycle

import equations as eq
import pytest
import tiny
import torch
from tiny import assert_equal_in_float64

from fastat.files import derive_seed
from fastat.methods.registry import METHODS

EPS, EPOCHS, BATCHES, IMAGES = 16 / 255, 5, 3, 21
ACCURACIES = [0.45, 0.46, 0.02, 0.44, 0.36, 0.2, 0.2]  # two falls that call for PGD, and one that does not
EARLY_DROPS = {"drops": (0.4, 0.7)}
PAPER = {"paper": True, "q": 1.0}
HALF = {"early_eps": EPS / 2}
WIDE = {"eps": 0.5}

# name: (method, its settings, its equations, their constants)
CASES = {
    "standard": ("standard", {}, eq.Plain, {}),
    "fgsm-at": ("fgsm-at", {}, eq.FgsmAt, {}),
    "fgsm-rs": ("fgsm-rs", {}, eq.FgsmRs, {}),
    "fgsm-rs regularised": ("fgsm-rs", {"regulariser": 10, "confidence": 0.6}, eq.Regularised, {}),
    "pgd-at": ("pgd-at", {}, eq.Pgd10, {}),
    "pgd-2": ("pgd-at", {"steps": 2}, eq.Pgd2, {}),
    "pgd adjusted": ("pgd-at", HALF, eq.Pgd10, HALF),
    "free-at": ("free-at", {}, eq.Free, {}),
    "fgsm-ga": ("fgsm-ga", {"eps": 8 / 255}, eq.GradAlign, {"eps": 8 / 255, "lam": 0.2}),
    "fgsm-ga at 16": ("fgsm-ga", {}, eq.GradAlign, {"lam": 2.0}),
    "fgsm-ckpt": ("fgsm-ckpt", WIDE, eq.Ckpt, WIDE),
    "gat": ("gat", EARLY_DROPS, eq.Gat, EARLY_DROPS),
    "nuat": ("nuat", {}, eq.Nuat, {"ramp": 0.9 * EPOCHS}),
    "fgsm-bp": ("fgsm-bp", {}, eq.Bp, {}),
    "fgsm-ep": ("fgsm-ep", {"reset_every": 3}, eq.Ep, {"period": 3}),
    "fgsm-mep": ("fgsm-mep", {"reset_every": 3}, eq.Mep, {"period": 3}),
    "fgsm-mep clipped": ("fgsm-mep", {"clip_norm": 2}, eq.Mep, {"clip_norm": 2}),
    "fgsm-mep short step": ("fgsm-mep", {"step_ratio": 0.5}, eq.Mep, {"alpha": 0.5}),
    "fgsm-bp bare": ("fgsm-bp", {"regulariser": 0}, eq.Bp, {"lam": 0}),
    "fgsm-ep bare": ("fgsm-ep", {"regulariser": 0}, eq.Ep, {"lam": 0}),
    "fgsm-mep bare": ("fgsm-mep", {"regulariser": 0}, eq.Mep, {"lam": 0}),
    "fgsm-bp paper": ("fgsm-bp", {"equations": "paper"}, eq.Bp, PAPER),
    "fgsm-ep paper": ("fgsm-ep", {"equations": "paper"}, eq.Ep, PAPER),
    "fgsm-mep paper": ("fgsm-mep", {"equations": "paper"}, eq.Mep, PAPER),
    "fastadv": ("fastadv", {}, eq.FastAdv, {}),
    "fastadv-plus": ("fastadv-plus", {"check_every": 2}, eq.FastAdvPlus, {"s": 2}),
    "recovery from zero": (
        "fastadv-plus",
        {"check_every": 2, "random_start": False},
        eq.FastAdvPlus,
        {"s": 2, "random_start": False},
    ),
    "fastadv-w": ("fastadv-w", {"check_every": 2}, eq.FastAdvW, {"s": 2}),
    "fastadv-w 4-8": ("fastadv-w", {"check_every": 2} | HALF, eq.FastAdvW, {"s": 2} | HALF),
    "fastadv-w smoothed": ("fastadv-w", {"check_every": 2, "confidence": 0.7}, eq.FastAdvW, {"s": 2, "q": 0.7}),
    "averaged": ("fgsm-rs", {"average": 0.5}, eq.FgsmRs, {"tau": 0.5}),  # its warm-up ends after 8 steps
    "free-at averaged": ("free-at", {"average": 0.5}, eq.Free, {"tau": 0.5}),
    "n-fgsm": ("n-fgsm", {}, eq.NFgsm, {}),
    "aaer": ("aaer", WIDE, eq.Aaer, WIDE),
    "aaer on fgsm-rs": ("aaer", {"variant": "fgsm-rs"} | WIDE, eq.Aaer, {"rs": True} | WIDE),
    "elle": ("elle", {}, eq.Elle, {"lam": 1000}),
    "atas": ("atas", {"reset_every": 3}, eq.Atas, {"period": 3, "c": 0.01}),
    "atas, flatter": ("atas", {"half_norm": 0.3}, eq.Atas, {"period": 10, "c": 0.3}),
    "fgsm-pgk": ("fgsm-pgk", {}, eq.Pgk, {"usual_tau": 0.999}),
    "fgsm-pgk, past its warm-up": ("fgsm-pgk", {"average": 0.2}, eq.Pgk, {"usual_tau": 0.2}),
    "fgsm-uap": ("fgsm-uap", {}, eq.Uap, {}),
    "liet": ("liet", {"refresh_every": 2, "regulariser": 10}, eq.Liet, {"period": 2, "lam": 10}),
    "trades": ("trades", {}, eq.Trades, {}),
    "sprint": ("sprint", {"check_every": 2}, eq.Sprint, {"s": 2}),
}
BRANCHES = {  # that a case must reach
    "aaer": {"skipped", "one term", "both terms"},
    "atas": {"shortest"},
    "atas, flatter": {"between", "longest"},
    "fgsm-pgk, past its warm-up": {"averaged", "frozen"},
    "sprint": {"back", "doubted", "kept"},
}


@dataclass
class Update:
    batch: object
    step: object
    weights: dict  # with BatchNorm's statistics, after the update
    memory: dict


def record(loop):
    """A list that fills with the loop's updates."""
    updates, update = [], type(loop.update).__call__

    class Recording(type(loop.update)):
        def __call__(self, ctx, batch):
            step = update(self, ctx, batch)
            memory = {name: tensor.clone() for name, tensor in loop.state_dict()["memory"].items()}
            updates.append(Update(batch, step, tiny.snapshot(loop.model.network), memory))
            return step

    loop.update.__class__ = Recording
    return updates


def replay_batch(reference, updates):
    """Check one batch's updates, and return its sums of loss, misclassified examples and perturbation norms."""
    torch.manual_seed(derive_seed(0, reference.t, "step", 0))
    sums = torch.zeros(3)
    for _ in range(reference.replays):
        update = next(updates)
        x, y = update.batch.x, update.batch.y
        loss, delta, logits = reference.step(x, y, update.batch.index)
        reference.descend(loss)
        assert_equal_in_float64(update.step.delta, delta)
        assert_equal_in_float64(update.step.logits, logits)
        assert_equal_in_float64(update.step.loss, loss)
        assert_equal_in_float64(update.memory, reference.state)
        assert_equal_in_float64(update.weights, reference.net.state_dict())
        norms = delta.square().sum((1, 2, 3)).sqrt()
        sums += torch.stack([loss.detach() * len(x), (logits.argmax(1) != y).sum(), norms.sum()])
    return sums / reference.replays


def test_every_method_has_equations():
    assert {method for method, *_ in CASES.values()} == set(METHODS)


@pytest.mark.parametrize("case", CASES)
@tiny.float64()
def test_run_follows_the_equations(case, tmp_path):
    method, settings, equations, constants = CASES[case]
    loop = tiny.make_loop(method, **{"eps": EPS, "epochs": EPOCHS} | settings)
    scripted = cycle(ACCURACIES)
    loop.ctx.check, loop.ctx.held_out = lambda images: next(scripted), 128
    recorded = record(loop)
    history = tiny.finish(loop, tmp_path)

    sizes = {"epochs": EPOCHS, "batches": BATCHES, "images": IMAGES, "batch_size": 8}
    sizes |= {"classes": tiny.CLASSES, "originals": loop.sets.train.images / 255}
    reference = equations(tiny.network(), **sizes, accuracies=cycle(ACCURACIES), **{"eps": EPS} | constants)
    updates = iter(recorded)
    assert len(history.epochs) == EPOCHS
    for number, epoch in enumerate(history.epochs):
        torch.manual_seed(derive_seed(0, reference.t, "epoch"))
        reference.start_epoch(number, tiny.SHAPE)
        sums = 0
        for _ in range(BATCHES):
            sums += replay_batch(reference, updates)
            lr, eps = reference.lr(), reference.eps
            reference.end_batch()
        assert [epoch.loss, epoch.attack_success, epoch.delta_l2] == pytest.approx((sums / IMAGES).tolist())
        assert (epoch.epoch, epoch.step, epoch.lr, epoch.eps) == pytest.approx((number + 1, reference.t, lr, eps))
    assert next(updates, None) is None
    assert_equal_in_float64(loop.model.network.state_dict(), reference.net.state_dict())
    assert reference.met >= BRANCHES.get(case, set())
    last = loop.journal.kept["last"]
    assert_equal_in_float64(last, reference.net.state_dict() | (reference.average if reference.tau else {}))


@tiny.float64()
def test_the_checkpoint_case_reaches_every_point_along_the_step(tmp_path):
    loop = tiny.make_loop("fgsm-ckpt", epochs=EPOCHS, **WIDE)
    updates = record(loop)
    tiny.finish(loop, tmp_path)
    lengths = torch.cat([update.step.delta.abs().amax((1, 2, 3)) for update in updates])
    assert set((3 * lengths / WIDE["eps"]).round().tolist()) == {0, 1, 2, 3}
