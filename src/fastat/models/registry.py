"""The backbones, by name: built in, from a library, or made by the user's `module:factory`."""

from collections.abc import Callable

from torch import nn

from fastat import own_code
from fastat.errors import FastatError, known
from fastat.formats.weights import Architecture
from fastat.models import libraries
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
OTHER_BACKBONES = {
    "torchvision:NAME": "Such as torchvision:resnet34; pretrained=true starts from its published weights",
    "timm:NAME": "Likewise, such as timm:convnext_tiny",
    "FILE:FACTORY": "Your own function of num_classes, such as mine:build in mine.py",
}


def is_factory(backbone: str) -> bool:
    return own_code.is_reference(backbone) and not libraries.from_library(backbone)


def spelled(backbone: str, *, pretrained: bool | None) -> str:
    """The checked name of a backbone that the user has given. `pretrained` is as for `libraries.spelled`."""
    if libraries.from_library(backbone):
        return libraries.spelled(backbone, pretrained=pretrained)
    if is_factory(backbone):
        if not callable(own_code.load(backbone)):
            raise FastatError(f"{backbone} must be a function of num_classes that returns an nn.Module")
        return own_code.spelled(backbone)
    try:
        return known("backbone", backbone, BACKBONES)
    except FastatError as error:
        raise FastatError(f"{error} (or write {', '.join(OTHER_BACKBONES)})") from None


def build_named(arch: Architecture, *, pretrained: bool = False) -> nn.Module:
    """A built-in or a library's backbone. This never runs the user's code, so `arch` may come from any file."""
    if libraries.from_library(arch.backbone):
        return libraries.build(arch, pretrained=pretrained)
    return BACKBONES[known("backbone", arch.backbone, BACKBONES)](arch)


def build_own(factory: str, classes: int) -> nn.Module:
    """Call the factory that the user has named."""
    function = own_code.load(factory)
    with own_code.blaming(factory):
        network = function(num_classes=classes)
    if not isinstance(network, nn.Module):
        raise FastatError(f"{factory} must return an nn.Module, not {type(network).__name__}")
    return network.cpu().float()
