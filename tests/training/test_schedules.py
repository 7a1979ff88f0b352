import pytest
import tiny
import torch

from fastat.config.spec import resolve
from fastat.methods.toolkit.context import Batch
from fastat.training.schedule import learning_rate, make_clock, training_ball


def over_run(read, method, batches, **given):
    settings = resolve(method, "resnet18", None, "cifar10", given).settings
    clock = make_clock(settings, batches)
    return [read(settings, clock) for clock.step in range(clock.total)]


@pytest.mark.parametrize(("method", "lengths"), [("fgsm-mep", (100, 5, 5)), ("fastadv-plus", (50, 25, 25))])
def test_rates_drop_at_the_published_epochs(method, lengths):
    expected = [rate for rate, epochs in zip((0.1, 0.01, 0.001), lengths, strict=True) for _ in range(7 * epochs)]
    assert over_run(learning_rate, method, 7) == pytest.approx(expected)


@pytest.mark.parametrize("epochs", [1, 2, 11, 30, 50, 100, 200])
def test_both_drops_occur_at_the_nearest_step_for_any_number_of_epochs(epochs):
    rates = over_run(learning_rate, "fgsm-mep", 39, epochs=epochs)
    for above, share in (0.05, 100 / 110), (0.005, 105 / 110):
        assert abs(sum(rate > above for rate in rates) - share * len(rates)) <= 0.5
    assert rates[-1] == pytest.approx(0.001)


def test_the_cyclic_rate_climbs_for_12_epochs_and_falls_for_18():
    middles = [(step + 0.5) / 10 for step in range(300)]
    expected = [0.2 * (epoch / 12 if epoch < 12 else (30 - epoch) / 18) for epoch in middles]
    assert over_run(learning_rate, "fastadv", 10) == pytest.approx(expected)


def test_the_radius_doubles_after_70_epochs():
    balls = over_run(training_ball, "fastadv-w", 3, early_eps="4/255")
    assert [ball.eps for ball in balls] == [4 / 255] * 210 + [8 / 255] * 90


@pytest.mark.parametrize(("epochs", "fast"), [(1, 0), (2, 1), (3, 2), (10, 7)])
def test_fastadv_w_ends_in_pgd_and_selects_only_from_it(epochs, fast, tmp_path):
    loop = tiny.make_loop("fastadv-w", epochs=epochs, check_every=1000)
    falling = iter(torch.linspace(0.9, 0.8, epochs).tolist())
    loop.validator.accuracies = lambda *_: [1.0, next(falling)]
    history = tiny.finish(loop, tmp_path)
    assert [epoch.training.forward // 21 for epoch in history.epochs] == [2] * fast + [11] * (epochs - fast)
    assert history.run.candidates["best"].epoch == fast + 1


@pytest.mark.parametrize(
    ("epochs", "epoch", "weight"),
    [(100, 0, 0), (100, 45, 2.25), (100, 90, 4.5), (100, 99, 4.5), (110, 50, 2.25), (110, 100, 4.5), (10, 3, 1.5)],
)
def test_nuat_ramps_up_to_its_full_weight(epochs, epoch, weight):
    loop = tiny.make_loop("nuat", epochs=epochs)
    loop.clock.step = 3 * epoch + 2
    rows, logits = torch.arange(2), torch.tensor([[3.0, 0.0], [0.0, -5.0]])  # singular values 5 and 3
    penalty = loop.method.penalty(loop.ctx, Batch(logits, rows, rows, rows, 2), logits, torch.zeros(2, 2))
    assert penalty.item() == pytest.approx(weight * (5 + 3) / 8)
