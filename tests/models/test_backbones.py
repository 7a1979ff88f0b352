import pytest
import tiny
import torch
import torchvision
from torch.nn import functional as F

from fastat.formats.weights import Architecture
from fastat.models.classifier import Classifier
from fastat.models.registry import BACKBONES


def build(backbone, side=32, classes=10, preact="jia", width=64, mean=None, std=None):
    shape = (3, side, side)
    return Classifier(
        Architecture(backbone=backbone, width=width, preact=preact, shape=shape, classes=classes, mean=mean, std=std)
    )


@pytest.mark.parametrize(
    ("architecture", "parameters"),
    [
        (("resnet18", 32, 10), 11_173_962),
        (("resnet18", 32, 100), 11_220_132),
        (("preact-resnet18", 32, 10, "jia"), 11_171_146),
        (("preact-resnet18", 32, 10, "rice"), 11_172_170),
        (("preact-resnet18", 32, 10, "wong"), 11_172_170),
        (("preact-resnet18", 32, 10, "gradalign"), 11_171_146),
        (("preact-resnet18", 32, 100, "rice"), 11_218_340),
        (("preact-resnet18", 64, 200, "jia"), 11_575_816),
        (("wrn-34-10", 32, 10), 46_160_474),
        (("wrn-34-10", 32, 100), 46_218_164),
        (("resnet50", 224, 1000), 25_557_032),
        (("resnet50", 64, 200), 23_910_152),
    ],
    ids=str,
)
def test_parameter_counts_are_as_published(architecture, parameters):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in build(*architecture).parameters()) == parameters


def test_resnet50_is_torchvisions():
    with tiny.seeded(), torch.no_grad():
        theirs, ours, x = torchvision.models.resnet50(), build("resnet50", 224, 1000), torch.rand(2, 3, 72, 72)
        ours.network.load_state_dict(theirs.state_dict())
        torch.testing.assert_close(ours.eval()(x), theirs.eval()(x), rtol=1e-3, atol=1e-3)


class Stated:
    """A backbone's forward pass from its named tensors, with BatchNorm in training mode."""

    def __init__(self, tensors, projects_raw):
        self.tensors, self.projects_raw = tensors, projects_raw

    def conv(self, name, x, stride=1):
        weight = self.tensors[f"{name}.weight"]
        return F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)

    def bn(self, name, x):
        return F.batch_norm(x, None, None, self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"], True)

    def head(self, name, x, pool):
        return F.linear(F.avg_pool2d(x, pool).flatten(1), self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"])

    def basic(self, name, u, stride):
        out = self.bn(f"{name}.bn1", self.conv(f"{name}.conv1", u, stride)).relu()
        out = self.bn(f"{name}.bn2", self.conv(f"{name}.conv2", out))
        if out.shape != u.shape:
            u = self.bn(f"{name}.shortcut.1", self.conv(f"{name}.shortcut.0", u, stride))
        return (out + u).relu()

    def preact(self, name, u, stride):
        a = self.bn(f"{name}.bn1", u).relu()
        out = self.conv(f"{name}.conv2", self.bn(f"{name}.bn2", self.conv(f"{name}.conv1", a, stride)).relu())
        projected = u if self.projects_raw else a
        return out + (u if out.shape == u.shape else self.conv(f"{name}.shortcut.0", projected, stride))

    def stages(self, block, x, name="layer", count=4, depth=2):
        for stage in range(1, count + 1):
            for number in range(depth):
                x = block(f"{name}{stage}.{number}", x, 2 if stage > 1 and number == 0 else 1)
        return x

    def resnet18(self, x):
        return self.head("linear", self.stages(self.basic, self.bn("bn1", self.conv("conv1", x)).relu()), 4)

    def jia(self, x):
        return self.head("linear", self.stages(self.preact, self.conv("conv1", x)), 4)

    def rice(self, x):
        return self.head("linear", self.bn("bn", self.stages(self.preact, self.conv("conv1", x))).relu(), 4)

    def wide(self, x):
        return self.head("fc", self.bn("bn1", self.stages(self.preact, self.conv("conv1", x), "block", 3, 5)).relu(), 8)


@pytest.mark.parametrize(
    ("architecture", "stated"),
    [
        (("resnet18", 32), Stated.resnet18),
        (("preact-resnet18", 32), Stated.jia),
        (("preact-resnet18", 64), Stated.jia),
        (("preact-resnet18", 32, 10, "rice"), Stated.rice),
        (("preact-resnet18", 32, 10, "wong"), Stated.rice),
        (("preact-resnet18", 32, 10, "gradalign"), Stated.jia),
        (("wrn-34-10", 32), Stated.wide),
    ],
)
@tiny.float64()
@tiny.seeded()
def test_logits_and_input_gradients_are_as_stated(architecture, stated):
    model = build(*architecture, width=4, mean=[0.5, 0.25, 0.75], std=[0.25, 0.5, 2.0])
    x = torch.rand(2, *model.architecture.shape, requires_grad=True)
    normalised = torch.stack([(x[:, 0] - 0.5) * 4, (x[:, 1] - 0.25) * 2, (x[:, 2] - 0.75) / 2], 1)
    projects_raw = architecture[-1] in ("wong", "gradalign")
    ours, theirs = model(x), stated(Stated(model.network.state_dict(), projects_raw), normalised)
    tiny.assert_equal_in_float64(ours, theirs)
    tiny.assert_equal_in_float64(*(torch.autograd.grad(logits.square().sum(), x) for logits in (ours, theirs)))


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("side", [8, 28, 70])
def test_any_image_size_gives_one_logit_per_class(backbone, side):
    assert build(backbone, side, 7, width=4)(torch.zeros(2, 3, side, side)).shape == (2, 7)
