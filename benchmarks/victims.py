"""CIFAR-10 models to attack, small enough that stock AutoAttack finishes on a CPU. Each is trained once."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import fastat
from fastat.data.sampling import balanced_sample
from fastat.formats.weights import Architecture
from fastat.models.resnet import ResNet18


class Victim(NamedTuple):
    method: str
    backbone: str
    settings: dict[str, Any]
    images: int  # of the test split, in the strength benchmark
    levels: int | None = None  # it rounds its input to so many, which leaves no gradient
    widen: bool = False  # fastat attacks it at full width, where it has the same outputs but other kernels

    @property
    def eps(self) -> float:
        return self.settings.get("eps", 8 / 255)


VICTIMS = {
    "robust-16": Victim("fgsm-rs", "resnet18", {"width": 16, "epochs": 4}, 120, widen=True),
    "collapsed": Victim("fgsm-at", "resnet18", {"width": 16, "epochs": 6, "lr": 0.2, "eps": 16 / 255}, 180, widen=True),
    "robust-8": Victim("fgsm-mep", "resnet18", {"width": 8, "epochs": 2}, 200),
    "robust-cnn": Victim("fgsm-rs", "small-cnn", {"width": 96, "epochs": 3, "lr": 0.2}, 400),
    "standard": Victim("standard", "small-cnn", {"width": 96, "epochs": 2, "lr": 0.2}, 950),
    "masked": Victim("standard", "small-cnn", {"width": 96, "epochs": 2, "lr": 0.2, "seed": 1}, 150, levels=64),
}


class Rounding(nn.Module):
    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = levels

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.levels).round() / self.levels


def load(name: str, data: Path, folder: Path) -> nn.Module:
    """The model as a user of the stock package has it: in eval mode, with PyTorch's default memory layout."""
    victim, weights = VICTIMS[name], folder / name / "last.safetensors"
    if not weights.exists():
        settings = {"schedule": "cyclic", "val_size": 200} | victim.settings
        fastat.train(data, method=victim.method, backbone=victim.backbone, out=weights.parent, **settings)
    model = plain(fastat.load_model(weights))
    return nn.Sequential(Rounding(victim.levels), model).eval() if victim.levels else model


def plain(model: Any) -> nn.Module:
    """A loaded model in PyTorch's default memory layout."""
    model.layout = torch.contiguous_format
    return model.to(memory_format=model.layout)


def widened(narrow: nn.Module) -> nn.Module:
    """A full-size ResNet-18 with the outputs of a narrow one: each channel is repeated, and its readers share it."""
    arch = Architecture(backbone="resnet18", width=64, preact="jia", shape=(3, 32, 32), classes=10, mean=None, std=None)
    wide, tensors = ResNet18(arch).eval(), narrow.get_submodule("network").state_dict()
    for name, tensor in wide.state_dict().items():
        repeats = [whole // part for whole, part in zip(tensor.shape, tensors[name].shape, strict=True)]
        tensor.copy_(tensors[name].tile(repeats) / (repeats[1] if len(repeats) > 1 else 1))
    x = torch.rand(2, *arch.shape)
    torch.testing.assert_close(wide(x), narrow(x), rtol=0, atol=1e-4)
    return wide


def sample(data: Path, count: int) -> tuple[Tensor, Tensor]:
    images, labels = fastat.load_split(data, "test")
    chosen = balanced_sample(labels, count, 0)
    return images[chosen] / 255, labels[chosen]
