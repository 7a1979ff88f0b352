"""What a step costs, what it shows the model, and how it meets extreme gradients."""

import pytest
import tiny
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fastat.methods.registry import METHODS

BARE = {"regulariser": 0}
PASSES = [
    ("standard", {}, 1, 1),
    *[(method, {}, 2, 2) for method in ("fgsm-at", "fgsm-rs", "fastadv", "fastadv-plus")],
    ("pgd-at", {}, 11, 11),
    ("pgd-at", {"steps": 2}, 3, 3),
    ("fastadv-w", {}, 11, 11),  # a single epoch comes after the switch
    ("free-at", {}, 8, 8),
    ("fgsm-ga", {}, 3, 4),
    ("fgsm-ckpt", {}, 4, 2),
    ("gat", {}, 4, 3),
    ("nuat", {}, 4, 3),
    ("fgsm-rs", {"regulariser": 10}, 2, 3),
    *[(method, {}, 2, 3) for method in ("fgsm-bp", "fgsm-ep", "fgsm-mep")],
    *[(method, BARE, 2, 2) for method in ("fgsm-bp", "fgsm-ep", "fgsm-mep")],
    *[(method, {}, 2, 2) for method in ("n-fgsm", "aaer", "atas")],
    *[(method, {}, 2, 3) for method in ("fgsm-pgk", "fgsm-uap")],
    ("liet", {}, 2 + 4 / 21, 3 + 4 / 21),  # and a grey image for each class
    ("elle", {}, 5, 5),
    ("trades", {}, 13, 12),
]


def train_epoch(loop):
    for batch in loop.feed.epoch(loop.clock.epoch, 0):
        loop.train_on(batch)


@pytest.mark.parametrize(("method", "settings", "forward", "backward"), PASSES, ids=str)
def test_passes_per_image_are_as_published(method, settings, forward, backward, tmp_path):
    loop = tiny.make_loop(method, epochs=1, **settings)
    (epoch,) = tiny.finish(loop, tmp_path).epochs
    assert (epoch.training.forward, epoch.training.backward) == (round(21 * forward), round(21 * backward))


@pytest.mark.parametrize("method", METHODS)
def test_only_methods_that_declare_it_leave_the_pixel_range(method):
    images, labels = tiny.images()
    for level in 0, 255:
        loop = tiny.make_loop(method, data=(torch.full_like(images, level), labels), **tiny.eventful(method))
        seen = []
        loop.model.register_forward_pre_hook(lambda _, inputs, seen=seen: seen.append(inputs[0].detach()))
        for _ in range(3):
            train_epoch(loop)
        pixels = torch.cat(seen)
        assert bool(pixels.min() < 0 or pixels.max() > 1) == METHODS[method].leaves_pixel_range


class Copies(TorchFunctionMode):
    """Notes the calls that bring a tensor's values to the host."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.found |= {function.__name__} & {"tolist", "numpy", "cpu"}
        return function(*args, **kwargs or {})


class Waits(TorchDispatchMode):
    """Notes the operators that make the host wait for a GPU."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if name in ("index", "index_put", "index_put_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            waits = "svd" in name or {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {
                *operator.tags
            }
        if waits:
            self.found.add(name)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("method", METHODS)
def test_an_ordinary_step_reads_nothing_from_the_device(method, precision):
    extras = {"clip_norm": 1, "average": 0.9} | ({"schedule": "one-cycle"} if precision == "fp16" else {})
    loop = tiny.make_loop(method, **tiny.eventful(method) | {"precision": precision} | extras)
    batches, found = loop.feed.epoch(0, 0), set()
    loop.train_on(next(batches))
    with Copies(found), Waits(found):
        loop.train_on(next(batches))
        loop.train_on(next(batches))
    # The SVD behind the nuclear norm reads its own status back.
    assert found == ({"_linalg_svd"} if method == "nuat" else set())


@pytest.mark.parametrize("method", ["fgsm-ga", "fgsm-mep", "fgsm-pgk"])
@pytest.mark.parametrize("scale", [0, 1e-17, 1e-19, 1e-20, 1e-21, 1e-30])
def test_vanishing_input_gradients_leave_everything_finite(method, scale):
    module = nn.Sequential(nn.Flatten(), nn.Linear(48, tiny.CLASSES))
    with tiny.seeded():
        nn.init.normal_(module[1].weight).data.mul_(scale)
    loop = tiny.make_loop(method, module)
    loop.train_on(next(loop.feed.epoch(0, 0)))
    for tensor in *module.parameters(), loop.totals, *(memory.rows for memory in loop.ctx.memory.values()):
        assert tensor.isfinite().all()
