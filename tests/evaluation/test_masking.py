"""Models whose gradients mislead: they are flagged, and `screen` is not fooled."""

import pytest
import tiny
import torch
from torch import nn
from victims import Apply, inputs_of, linear, lowest_margins, own_labels

import fastat

EPS = 0.05
MASKS = {
    "rounds its input": (lambda x: (x * 255).round() / 255, "zero gradients"),
    "cuts its graph": (torch.Tensor.detach, "zero gradients"),
    "has a NaN gradient": (lambda x: x + 0 * (x - x).sqrt(), "zero gradients"),
    "ripples": (lambda x: x + 1e-3 * (1e5 * x).sin(), "black-box beats white-box"),
    "reverses its gradient": (lambda x: 2 * x.detach() - x, "black-box beats white-box"),
}


def behind(mask, model):
    return nn.Sequential(Apply(mask), model)


def flagged(model, x, y, attacks, **given):
    with pytest.warns(UserWarning, match="gradient masking"):
        return fastat.evaluate(model, x, y, eps=EPS, attacks=attacks, **given)


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("classes", [2, 11])
def test_masking_is_flagged_and_the_worst_case_is_the_headline(name, classes):
    mask, symptom = MASKS[name]
    model = behind(mask, linear(classes))
    x, y = own_labels(model, 40)
    assert any(symptom in warning for warning in flagged(model, x, y, ["pgd-10"]).warnings)
    result = flagged(model, x, y, ["pgd-10", "square:queries=200"])
    assert result.accuracy["worst-case"] <= result.accuracy["square:queries=200"] < result.accuracy["pgd-10"]


def test_attacks_that_beat_a_stronger_one_are_named():
    """The gradient is right at the clean image, whose pixels are whole levels, and reversed elsewhere."""

    def mask(x):
        clean = ((x * 255).round() - x * 255).abs().flatten(1).amax(1).view(-1, 1, 1, 1) < 1e-3
        return torch.where(clean, x, 2 * x.detach() - x)

    model = behind(mask, linear())
    text = " ".join(flagged(model, *own_labels(model, 60), ["fgsm", "pgd-10", "square:queries=100"]).warnings)
    assert "one step beats many: one gradient step" in text
    assert "one step beats many: fgsm broke" in text and "white-box: square:queries=100 broke" in text


def test_a_softmax_is_flagged_and_searched_in_fp32():
    model = nn.Sequential(tiny.network(), nn.Softmax(1)).eval()
    result = flagged(model, *own_labels(model), ["pgd-2"], precision="bf16")
    assert "softmax" in result.warnings[0] and result.attacks["pgd-2"]["precision"] == "fp32"


@pytest.mark.parametrize("mask", [lambda x: (x * 255) // 1 / 255, lambda x: torch.from_numpy(x.numpy())])
def test_a_model_that_autograd_fails_on_takes_black_box_attacks_only(mask):
    model, data = behind(mask, linear()), own_labels(linear())
    assert flagged(model, *data, ["square:queries=20"]).accuracy["worst-case"] < 0.9
    with pytest.raises(fastat.FastatError, match="no input gradient"):
        fastat.evaluate(model, *data, attacks=["pgd-2"])


def test_an_attack_that_was_cut_short_is_no_sign_of_masking():
    model = linear(10)
    result = fastat.evaluate(model, *own_labels(model, 200), eps=0.008, attacks=["fgsm", "pgd-2", "pgd-10:step=0.0001"])
    assert result.accuracy["fgsm"] < result.accuracy["pgd-2"] - 0.05 and result.warnings == []


def test_random_outputs_are_flagged_and_follow_the_seed():
    model = behind(lambda x: x + 0.1 * torch.randn_like(x), linear())
    first = flagged(model, *own_labels(linear()), ["pgd-2"])
    with tiny.seeded(7):
        second = flagged(model, *own_labels(linear()), ["pgd-2"])
    assert any("random outputs" in warning for warning in first.warnings)
    tiny.assert_identical(first.robust, second.robust)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("shape", "classes"), [((3, 4, 4), 2), ((1, 1, 48), 3), ((48, 1, 1), 11), ((2, 8, 3), 200)])
@pytest.mark.parametrize("count", [1, 30])
def test_on_a_sound_model_screen_finds_the_optimum_cheaply_and_nothing_is_flagged(shape, classes, count):
    model = linear(classes)
    x, y = own_labels(model, count)
    x, seen = x.view(-1, *shape), inputs_of(model)
    result = fastat.evaluate(model, x, y, eps=0.02, attacks=["screen", "square:queries=5", "fab:steps=2,targets=1"])
    assert torch.equal(result.robust["screen"], lowest_margins(model, x, y, 0.02)[0].amin(1) > 0)
    assert result.attacks["screen"]["tally"] == {"escalated": 0} and result.warnings == []
    assert sum(map(len, seen)) < 1000 + 300 * count
    low, high = result.interval["screen"]
    assert low <= result.accuracy["screen"] <= high and low < high


@pytest.mark.parametrize("name", ["rounds its input", "ripples"])
def test_screen_escalates_by_itself(name):
    model = behind(MASKS[name][0], linear())
    x, y = (values[::2] for values in own_labels(model, 16))  # all close to the boundary, and none robust
    result = flagged(model, x, y, ["pgd-10", "screen"])
    assert result.attacks["screen"]["tally"]["escalated"] > 0
    assert result.accuracy["screen"] == 0 < result.accuracy["pgd-10"]


def test_screen_escalates_the_one_image_whose_gradient_is_masked():
    inner = linear()
    x, y = own_labels(inner, 24)
    lowest = lowest_margins(inner, x, y, EPS)[0].amin(1)
    robust, hidden = lowest > 0, lowest.argsort()[(lowest < 0).sum() - 1]  # the hardest of those that can be broken

    def mask(points):
        return torch.where((points - x[hidden]).abs().amax((1, 2, 3), keepdim=True) < 2 * EPS, points.detach(), points)

    result = fastat.evaluate(behind(mask, inner), x, y, eps=EPS, attacks=["screen", "fgsm"])
    assert result.robust["fgsm"][hidden] and robust.sum() > 5
    assert torch.equal(result.robust["screen"], robust)
    assert result.attacks["screen"]["tally"]["escalated"] == 1
