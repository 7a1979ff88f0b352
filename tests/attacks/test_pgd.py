from itertools import pairwise

import pytest
import tiny
import torch
from victims import as_target, hunt, inputs_of, linear, lowest_margins, own_labels

import fastat
from fastat.attacks.losses import margin, wrong

EPS = 8 / 255


def search(name, model, x, y, eps=EPS, classes=2):
    return hunt(name, as_target(model, classes, eps), x, y).found


@pytest.mark.parametrize("name", ["fgsm", "pgd-10", "pgd-10x3", "cw"])
@pytest.mark.parametrize("batch", [1, 3, 8])
def test_a_linear_models_optimum_is_reached(name, batch):
    model = linear()
    x, y = own_labels(model)
    robust = lowest_margins(model, x, y, EPS)[0].amin(1) > 0
    assert 0 < robust.sum() < len(x)
    found = torch.cat([search(name, model, *part) for part in zip(x.split(batch), y.split(batch), strict=True)])
    assert torch.equal(model(found).argmax(1) == y, robust)
    assert (found - x).abs().max() <= EPS + 1e-6


@pytest.mark.parametrize(("name", "steps"), [("pgd-10", 10), ("pgd-50", 50), ("cw", 20)])
@tiny.float64()
def test_the_path_is_the_published_one(name, steps):
    """Steps of 2/255 from a random start, with fooled images frozen."""
    model = tiny.network().eval()
    x, y = own_labels(model)
    point = (x + torch.empty_like(x).uniform_(-EPS, EPS, generator=torch.Generator().manual_seed(0))).clamp(0, 1)
    true = torch.eye(tiny.CLASSES)[y]
    for _ in range(steps):
        z = model(point.requires_grad_())
        loss = (z - 1e9 * true).amax(1) - (z * true).sum(1) if name == "cw" else -(z.log_softmax(1) * true).sum(1)
        moved = point + 2 / 255 * torch.autograd.grad(loss.sum(), point)[0].sign()
        moved = moved.clamp(x - EPS, x + EPS).clamp(0, 1)
        point = torch.where((z.argmax(1) == y).view(-1, 1, 1, 1), moved, point).detach()
    robust = model(point).argmax(1) == y
    assert 0 < robust.sum() < len(x)
    seen = inputs_of(model)
    tiny.assert_equal_in_float64(search(name, model, x, y, classes=tiny.CLASSES)[~robust], point[~robust])
    tiny.assert_equal_in_float64(seen[-1], point[robust])


def test_one_path_serves_every_length_and_changes_no_outcome():
    model, names = tiny.network().eval(), ["pgd-2", "pgd-9", "pgd-4x2"]
    x, y = own_labels(model, 200)
    seen = inputs_of(model)

    def evaluated(attacks):
        seen.clear()
        examples = fastat.evaluate(model, x, y, eps=0.06, attacks=attacks, keep_examples=True).examples
        return examples, sum(point.requires_grad for point in seen)

    together, passes = evaluated(names)
    alone = {name: evaluated([name]) for name in names}
    tiny.assert_identical(together, {name: examples[name] for name, (examples, _) in alone.items()})
    assert not torch.equal(together["pgd-2"], together["pgd-9"])
    assert passes == alone["pgd-9"][1] + 4  # the second restart of pgd-4x2


def test_an_image_fooled_at_any_step_stays_broken():
    def narrow_trap(x):
        """The loss rises with brightness, but only a thin band of brightness is misclassified."""
        brightness = x.mean((1, 2, 3))
        trapped = (brightness > 0.53) & (brightness < 0.57)
        return torch.stack([1 - 2.0 * trapped, brightness / 10], 1)

    x, y = torch.full((3, *tiny.SHAPE), 0.5), torch.zeros(3, dtype=torch.int64)
    assert narrow_trap(x + 0.1).argmax(1).tolist() == [0, 0, 0]
    assert narrow_trap(search("pgd-10x2", narrow_trap, x, y, 0.1)).argmax(1).tolist() == [1, 1, 1]


def test_restarts_only_ever_break_more_images():
    model = tiny.network().eval()
    names = ["pgd-1", "pgd-1x2", "pgd-1x5", "pgd-1x20"]
    robust = fastat.evaluate(model, *own_labels(model, 200), eps=0.06, attacks=names).robust
    for fewer, more in pairwise(names):
        assert (robust[more] <= robust[fewer]).all()
    assert robust[names[-1]].sum() < robust[names[0]].sum()


def test_each_restart_takes_all_its_steps_on_a_robust_image():
    model = linear()
    x, y = own_labels(model, 1)
    seen = inputs_of(model)
    search("pgd-7x3", model, x, y, 1e-4)
    assert sum(point.requires_grad for point in seen) == 21


@pytest.mark.parametrize("shift", [0, 100, -100])
def test_the_margin_holds_for_negative_logits(shift):
    logits = torch.tensor([[-1.0, -3.0, -5.0]] * 2) + shift
    assert margin(logits, torch.tensor([0, 2])).tolist() == [-2, 4]


def test_nan_is_no_correct_answer():
    assert wrong(torch.tensor([[torch.nan, 0.0], [1.0, 0.0]]), torch.tensor([0, 0])).tolist() == [True, False]
