"""Copies of a model are faster where they can be, and never answer differently."""

import copy
import threading

import pytest
import tiny
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from victims import CHEAP, Apply, own_labels

import fastat
from fastat.attacks.fast_copy import speed_up
from fastat.attacks.hunt import FEW, Hunt, Oracle
from fastat.attacks.losses import cross_entropy
from fastat.attacks.passes import Passes, by_row
from fastat.attacks.target import Target
from fastat.formats.weights import Architecture
from fastat.models.classifier import Classifier
from fastat.threat import Ball

X = tiny.images(8)[0] / 255
WHITE_BOX = [name for name in CHEAP if not name.startswith("transfer")]


def settled(model, x=X):
    """Frozen, with running statistics that matter."""
    with tiny.seeded(), torch.no_grad():
        for _ in range(20):
            model.train()(x)
    return model.eval().requires_grad_(False)


def norms(model):
    return sum(isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) for module in model.modules())


@pytest.mark.parametrize(("backbone", "unfoldable"), [("resnet18", 0), ("resnet50", 0), ("preact-resnet18", 8)])
def test_backbones_are_folded_and_cast(backbone, unfoldable):
    arch = Architecture(backbone=backbone, width=4, preact="jia", shape=(3, 16, 16), classes=5, mean=None, std=None)
    x = tiny.images(8, arch.shape)[0] / 255
    with tiny.seeded():
        model = settled(Classifier(arch), x)
    before = tiny.snapshot(model)
    _, fast = speed_up(model, x, "fp16")
    assert norms(fast.exact.model) == unfoldable < norms(model)
    torch.testing.assert_close(fast.exact(x), model(x), atol=1e-4, rtol=1e-4)
    assert fast.precision == "fp16" and 0 < (fast.cheap(x) - model(x)).abs().max() < 10 * fast.noise < 1
    tiny.assert_identical(model.state_dict(), before)


class Awkward(nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.quirk, self.lock = quirk, threading.Lock() if quirk == "cannot be copied" else None
        self.conv, self.norm, self.inner = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1)
        self.head = nn.Linear(64, tiny.CLASSES)

    def forward(self, x):
        raw = self.conv(x)
        out = self.norm(raw)
        if self.quirk == "reads the convolution twice":
            out = out + raw
        if self.quirk == "reads it outside the graph":
            out = out + raw.detach()
        if self.quirk == "reads the norm's settings":
            out = out * (1 + self.norm.eps)
        if self.quirk == "branches on its input" and x.min() < -1:
            out = -out
        out = self.inner(out.tanh())
        if self.quirk == "insists on fp32":
            assert out.dtype == torch.float32
        if self.quirk == "loses everything in bf16":
            out = (out + 300) - 300
        return self.head(out.view(len(x), -1) if self.quirk == "views" else out.flatten(1))


@pytest.mark.parametrize(
    ("quirk", "folded", "precision"),
    [
        ("branches on its input", True, "bf16"),
        ("views", True, "bf16"),
        ("reads the convolution twice", False, "bf16"),
        ("reads it outside the graph", False, "bf16"),
        ("reads the norm's settings", False, "bf16"),
        ("insists on fp32", True, "fp32"),
        ("loses everything in bf16", True, "fp32"),
        ("cannot be copied", False, "fp32"),
    ],
)
def test_any_module_gets_the_speed_ups_that_suit_it_and_the_same_answer(quirk, folded, precision):
    with tiny.seeded():
        model = settled(Awkward(quirk))
    assert (norms(speed_up(model, X, "bf16")[1].exact.model) == 0) == folded
    x, y = own_labels(model)
    fast, plain = (fastat.evaluate(model, x, y, attacks=["cw"], precision=wanted) for wanted in ("bf16", "fp32"))
    assert fast.attacks["cw"]["precision"] == precision
    assert torch.equal(fast.robust["cw"], plain.robust["cw"]) and 0 < fast.accuracy["cw"] < 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: nn.Sequential(Apply(lambda x: x.sub_(1)), Apply(lambda x: x + 1), model),
        lambda model: nn.Sequential(model, Apply(torch.squeeze)),
        nn.DataParallel,
    ],
    ids=["changes its input", "squeezes its logits", "is parallel"],
)
def test_a_models_habits_change_no_outcome(wrap):
    model = settled(tiny.network())
    x, y = own_labels(model)
    wrapped, plain = (fastat.evaluate(one, x, y, eps=0.06, attacks=WHITE_BOX) for one in (wrap(model), model))
    tiny.assert_identical(wrapped.robust, plain.robust)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_no_attack_is_weaker_in_reduced_precision_where_rounding_decides(precision):
    """Every image is within a few rounding errors of its boundary."""
    model = settled(tiny.network())
    x, y = (values[:60:2] for values in own_labels(model, 300))
    fast, plain = (
        fastat.evaluate(model, x, y, eps=4e-4, attacks=WHITE_BOX, precision=wanted) for wanted in (precision, "fp32")
    )
    for name in WHITE_BOX:
        assert 0 < plain.accuracy[name] < 1
        assert fast.attacks[name]["precision"] == ("fp32" if name == "fgsm" else precision)
        assert fast.accuracy[name] <= plain.accuracy[name] + 1 / len(x)


@pytest.mark.parametrize(("near", "far", "cheap"), [(1, FEW, 0), (1, FEW + 1, FEW + 1), (0, 1, 1)])
def test_a_few_rows_join_an_fp32_pass_that_runs_anyway(near, far, cheap):
    model = settled(tiny.network())
    x, y = (values[: near + far] for values in own_labels(model))
    target = Target(*speed_up(model, X, "fp16"), tiny.CLASSES, Ball(0.01), x.device)
    oracle = Oracle(hunt := Hunt(target, x, y, torch.Generator()), hunt.left(), -torch.inf)
    oracle.precise[:near], before = True, target.fast.cheap.cost.forward
    torch.testing.assert_close(oracle.ask(x)[0], model(x), atol=0.01, rtol=0)
    assert target.fast.cheap.cost.forward - before == cheap


def test_fp32_searches_wholly_in_fp32():
    class Dtypes(TorchDispatchMode):
        seen = frozenset()

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.seen |= {value.dtype for value in args if isinstance(value, torch.Tensor)}
            return function(*args, **kwargs or {})

    model = settled(tiny.network())
    for precision in "fp32", "bf16":
        with Dtypes() as dtypes:
            fastat.evaluate(model, *own_labels(model, 4), attacks=["pgd-2", "square:queries=2"], precision=precision)
        assert (torch.bfloat16 in dtypes.seen) == (precision == "bf16")


def test_fp16_neither_loses_a_tiny_gradient_nor_keeps_an_overflow():
    model = settled(tiny.network(batch_norm=False))
    _, fast = speed_up(model, X, "fp16")
    loss = by_row(lambda logits, y: 1e-12 * cross_entropy(logits, y), torch.zeros(8, dtype=torch.int64))
    cheap, exact = fast.cheap.gradient(X, loss)[1], fast.exact.gradient(X, loss)[1]
    assert (1e12 * (cheap - exact)).norm() < 0.01 * (1e12 * exact).norm()
    overflowing = Passes(lambda x: model(x) / (torch.arange(len(x)) != 2)[:, None], fallback=fast.exact)
    torch.testing.assert_close(overflowing(X), model(X))


def short_of_memory(model, most):
    def allocate(x):
        if len(x) > most:
            raise torch.OutOfMemoryError
        return x

    return nn.Sequential(Apply(allocate), copy.deepcopy(model))


def test_running_out_of_memory_splits_the_passes_and_changes_no_outcome():
    model = settled(tiny.network())
    x, y = own_labels(model)
    whole, split = (
        fastat.evaluate(one, x, y, eps=0.06, attacks=WHITE_BOX) for one in (model, short_of_memory(model, 3))
    )
    tiny.assert_identical(split.robust, whole.robust)
    with pytest.raises(fastat.FastatError, match="even one image"):
        Passes(short_of_memory(model, 0))(x)


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_of_memory_still_answers():
    share = torch.cuda.get_device_properties(0).total_memory // 4 // 10  # floats for each image
    model = settled(tiny.network())
    x, y = own_labels(model)
    greedy = nn.Sequential(Apply(lambda x: x + 0 * len(x.new_empty(len(x), share))), copy.deepcopy(model)).cuda()
    expected = fastat.evaluate(model, x, y, eps=0.06, attacks=["fgsm"]).robust
    tiny.assert_identical(fastat.evaluate(greedy, x, y, eps=0.06, attacks=["fgsm"]).robust, expected)
