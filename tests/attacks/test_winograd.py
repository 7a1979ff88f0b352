"""Winograd's convolution is the layer that it stands for."""

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from victims import own_labels

import fastat
from fastat.attacks import winograd
from fastat.attacks.fast_copy import speed_up

ERRORS = {torch.float32: 2e-5, torch.bfloat16: 2e-2}
MAP = 8, 8

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 CPU")
SUITED = [dtype for dtype in ERRORS if winograd.suits(nn.Conv2d(128, 128, 3, padding=1), MAP, dtype)]


def assert_same(layer, x, dtype):
    """In values and input gradient, also after a change in place."""
    results = []
    for forward in layer, winograd.Winograd(layer.weight, layer.bias, dtype):
        x = x.detach().requires_grad_()
        output = forward(x).mul_(2).float()
        weights = torch.arange(output.numel()).view(output.shape).cos()
        results.append((output.detach(), *torch.autograd.grad(output, x, weights)))
    for expected, got in zip(*results, strict=True):
        assert got.shape == expected.shape
        assert (got - expected).norm() <= ERRORS[dtype] * expected.norm()


@pytest.mark.parametrize("dtype", SUITED)
@given(
    shape=st.tuples(st.integers(1, 7), st.integers(8, 40), st.integers(1, 13), st.integers(1, 13)),
    outputs=st.integers(8, 40),
    bias=st.booleans(),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_any_shape_and_layout(dtype, shape, outputs, bias, layout):
    with tiny.seeded():
        layer, x = nn.Conv2d(shape[1], outputs, 3, padding=1, bias=bias), torch.randn(shape)
    assert_same(layer.to(memory_format=layout), x.to(memory_format=layout), dtype)


@pytest.mark.parametrize("dtype", SUITED)
def test_a_batch_in_uneven_pieces(dtype, monkeypatch):
    monkeypatch.setattr(winograd, "CACHED_BYTES", 30_000 // torch.get_num_threads())
    with tiny.seeded():
        assert_same(nn.Conv2d(16, 24, 3, padding=1), torch.randn(11, 16, 6, 7), dtype)


@pytest.mark.parametrize("dtype", SUITED)
@pytest.mark.parametrize("shape", [(0, 16, 6, 7), (16, 6, 7)], ids=["no image", "no batch"])
def test_what_a_model_that_routes_or_squeezes_passes_on(dtype, shape):
    with tiny.seeded():
        assert_same(nn.Conv2d(16, 24, 3, padding=1), torch.randn(shape), dtype)


class Standardised(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight / self.weight.std(), self.bias)


@pytest.mark.parametrize(
    "other",
    [
        {"stride": 2},
        {"dilation": 2},
        {"groups": 2},
        {"padding": 0},
        {"padding_mode": "reflect"},
        {"kernel_size": (3, 1)},
    ],
    ids=str,
)
def test_other_convolutions_are_left_alone(other):
    plain = {"in_channels": 128, "out_channels": 128, "kernel_size": 3, "padding": 1}
    assert winograd.suits(nn.Conv2d(**plain), MAP, torch.float32)
    assert not winograd.suits(nn.Conv2d(**plain | other), MAP, torch.float32)
    assert not winograd.suits(Standardised(**plain), MAP, torch.float32)


def wide_network():
    with tiny.seeded():
        layers = nn.Conv2d(3, 128, 1), nn.Tanh(), nn.Conv2d(128, 128, 3, padding=1), nn.BatchNorm2d(128), nn.Tanh()
        model = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(tiny.CLASSES))
        for _ in range(20):
            model(tiny.images(8)[0] / 255)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("dtype", SUITED)
def test_attacks_search_with_it_and_break_the_same_images(dtype, monkeypatch):
    model, precision = wide_network(), "fp32" if dtype == torch.float32 else "bf16"
    x, y = own_labels(model)
    used, convolve = set(), winograd.Winograd.convolve
    monkeypatch.setattr(winograd.Winograd, "convolve", lambda self, x: used.add(x.dtype) or convolve(self, x))
    fast = speed_up(model, x[:8], precision)[1]
    used.clear()
    (fast.cheap or fast.exact)(x)
    assert used == {dtype}

    tiled = fastat.evaluate(model, x, y, attacks=["cw"], precision=precision)
    monkeypatch.setattr(winograd, "WORTH_IT", 0)
    direct = fastat.evaluate(model, x, y, attacks=["cw"], precision="fp32")
    assert torch.equal(tiled.robust["cw"], direct.robust["cw"]) and 0 < direct.accuracy["cw"] < 1


def test_a_layer_that_was_given_another_forward_keeps_it():
    layer = nn.Conv2d(128, 128, 3, padding=1)
    layer.forward = torch.tanh
    assert not winograd.suits(layer, MAP, torch.float32)


def test_a_huge_model_gets_it_for_its_largest_maps_only(monkeypatch):
    model = nn.Sequential(*(nn.Conv2d(128, 128, 3, padding=1) for _ in range(3)))
    monkeypatch.setattr(winograd, "MOST_WEIGHTS", 2 * model[0].weight.numel())
    assert winograd.choose(model, {"0": (8, 8), "1": (4, 4), "2": (16, 16)}, torch.float32) == ["2", "0"]
