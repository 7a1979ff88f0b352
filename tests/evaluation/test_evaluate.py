"""`fastat.evaluate`, as a user calls it."""

import copy

import pytest
import tiny
import torch
from torch import nn
from victims import CHEAP, linear, lowest_margins, own_labels

import fastat

EPS = 0.06


def attacked(model, x, y, **changes):
    given = {"eps": EPS, "attacks": CHEAP, "keep_examples": True, "surrogate": tiny.network(batch_norm=False)} | changes
    return fastat.evaluate(model, x, y, **given)


@pytest.fixture(scope="module")
def data():
    """Of 24 images, the network misclassifies the first three."""
    x, y = own_labels(tiny.network().eval())
    y[:3] = (y[:3] + 1) % tiny.CLASSES
    return x, y


@pytest.fixture(scope="module")
def result(data):
    return attacked(tiny.network(), *data)


def test_outcomes_examples_and_accuracies_agree(data, result):
    (x, y), model = data, tiny.network().eval()
    assert result.robust["clean"].tolist() == [False] * 3 + [True] * 21
    for name in CHEAP:
        examples, robust = result.examples[name], result.robust[name]
        assert torch.equal(model(examples).argmax(1) == y, robust)
        assert torch.equal((examples != x).flatten(1).any(1), result.robust["clean"] & ~robust)
        assert (examples - x).abs().max() <= EPS + 1e-6 and examples.min() >= 0 and examples.max() <= 1
        assert 0 < result.accuracy[name] == robust.sum().item() / 24 < result.accuracy["clean"]


def test_the_worst_case_is_taken_per_image():
    model = tiny.network().eval()
    names = ["pgd-1", "square:queries=1"]
    result = attacked(model, *own_labels(model, 200), attacks=names)
    assert torch.equal(result.robust["worst-case"], result.robust[names[0]] & result.robust[names[1]])
    assert result.accuracy["worst-case"] < min(result.accuracy[name] for name in names)


def test_the_seed_alone_decides_and_the_callers_generator_is_untouched(data, result):
    with tiny.seeded(7):
        before = torch.get_rng_state()
        again = attacked(tiny.network(), *data, attacks=CHEAP[::-1])
        assert torch.equal(torch.get_rng_state(), before)
    tiny.assert_identical(again.examples, result.examples)
    other = attacked(tiny.network(), *data, seed=1)
    for name in "cw", "square:queries=30":
        assert not torch.equal(other.examples[name], result.examples[name])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_modes_change_nothing(mode, data, result):
    model, surrogate = tiny.network(), tiny.network(batch_norm=False)
    with mode():
        inside = fastat.evaluate(
            model, data[0].clone(), data[1].clone(), eps=EPS, attacks=CHEAP, keep_examples=True, surrogate=surrogate
        )
    tiny.assert_identical(inside.examples, result.examples)


def test_a_model_in_training_is_judged_in_eval_mode_and_left_as_it_was(data, result):
    model = tiny.network(dropout=0.5)
    model[1].eval().bias.requires_grad_(False)
    model[0].weight.grad = torch.ones_like(model[0].weight)
    before = copy.deepcopy(model)
    tiny.assert_identical(attacked(model, *data).examples, result.examples)
    for batch in 1, 7, 64:
        parts = zip(data[0].split(batch), data[1].split(batch), strict=True)
        clean = torch.cat([attacked(model, *part, attacks=[]).robust["clean"] for part in parts])
        assert torch.equal(clean, result.robust["clean"])
    tiny.assert_identical(model.state_dict(), before.state_dict())
    assert [module.training for module in model.modules()] == [module.training for module in before.modules()]
    assert [p.requires_grad for p in model.parameters()] == [p.requires_grad for p in before.parameters()]
    assert model[0].weight.grad.eq(1).all()
    assert all(parameter.grad is None for parameter in list(model.parameters())[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_are_attacked_in_fp32(dtype, data):
    half = tiny.network().to(dtype)
    tiny.assert_identical(attacked(half, *data).examples, attacked(copy.deepcopy(half).float(), *data).examples)
    assert half[0].weight.dtype == dtype


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_attack_takes_half_precision_logits(dtype, data):
    model = tiny.network().eval()
    model.register_forward_hook(lambda _, inputs, logits: logits.to(dtype))
    result = attacked(model, *data)
    for name in CHEAP:
        assert result.examples[name].dtype == torch.float32
        assert result.accuracy[name] < result.accuracy["clean"]
        assert torch.equal(model(result.examples[name]).argmax(1) == data[1], result.robust[name])


def test_at_radius_zero_every_attack_returns_its_input(data):
    result = attacked(tiny.network(), *data, eps=0, attacks=[*CHEAP, "autoattack"])
    assert set(result.accuracy.values()) == {21 / 24}
    assert all(torch.equal(examples, data[0]) for examples in result.examples.values())


@pytest.mark.parametrize("count", [1, 129, 1001])
def test_every_uint8_image_is_counted_in_its_place(count):
    model = linear()
    x, y = own_labels(model, count)
    result = fastat.evaluate(model, (255 * x).round().byte(), y, attacks=["pgd-10"])
    assert torch.equal(result.robust["pgd-10"], lowest_margins(model, x, y, 8 / 255)[0].amin(1) > 0)


def test_a_result_records_what_its_attack_was(data):
    recorded = attacked(tiny.network(), *data, eps="8/255", attacks=["cw", "pgd-3x2"]).attacks
    keys = "norm", "loss", "steps", "restarts", "step", "precision"
    assert [recorded["cw"][key] for key in keys] == ["Linf", "margin", 20, 1, 2 / 255, "fp32"]
    assert [recorded["pgd-3x2"][key] for key in keys] == ["Linf", "ce", 3, 2, 2 / 255, "fp32"]


def test_mistakes_are_explained(data):
    x, y = data
    for arguments, message in [
        ((tiny.network(), 4.6 * x - 2, y), r"\[-2, 2.6\].*normalise inside the model"),
        ((tiny.network(), x * torch.nan, y), "need pixels in"),
        ((tiny.network(), x[0], y), "NCHW"),
        ((tiny.network(), x, y[1:]), "24 class indices"),
        ((tiny.network(), x, y + 4), "has 4 classes"),
        ((nn.Identity(), x, y), "one tensor of logits"),
    ]:
        with pytest.raises(fastat.FastatError, match=message):
            attacked(*arguments)


@pytest.mark.gpu
def test_a_gpu_finds_the_same_optimum_and_keeps_its_generator():
    model = linear()
    x, y = own_labels(model)
    expected, before = lowest_margins(model, x, y, EPS)[0].amin(1) > 0, torch.cuda.get_rng_state()
    for device in "cuda", "cpu":
        result = attacked(model.to(device), x, y, surrogate=linear())
        assert torch.equal(result.robust["worst-case"], expected)
        assert torch.equal(torch.cuda.get_rng_state(), before)
