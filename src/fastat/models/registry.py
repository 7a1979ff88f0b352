"""The backbones, by name."""

from collections.abc import Callable

from torch import nn

from fastat.formats.weights import Architecture
from fastat.models.preact import PreActResNet18, WideResNet34
from fastat.models.resnet import ResNet18
from fastat.models.resnet50 import ResNet50
from fastat.models.small import small_cnn

BACKBONES: dict[str, Callable[[Architecture], nn.Module]] = {
    "small-cnn": small_cnn,
    "resnet18": ResNet18,
    "preact-resnet18": PreActResNet18,
    "wrn-34-10": WideResNet34,
    "resnet50": ResNet50,
}
