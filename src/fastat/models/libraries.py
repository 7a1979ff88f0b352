"""Backbones from torchvision and timm, named as `torchvision:resnet50` or `timm:resnet18.a1_in1k`.

What follows the dot names a set of published weights. Each library is imported only when one of its models is named.
"""

import os
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

from torch import nn

from fastat.errors import FastatError, known
from fastat.formats.weights import Architecture

Normalisation = tuple[list[float], list[float]]


class Library(ABC):
    @abstractmethod
    def models(self) -> list[str]: ...

    @abstractmethod
    def tags(self, model: str) -> list[str]:
        """The names of the model's published weights, the default first."""

    @abstractmethod
    def normalisation(self, model: str, tag: str) -> Normalisation: ...

    @abstractmethod
    def build(self, model: str, tag: str, arch: Architecture, *, pretrained: bool) -> nn.Module:
        """With a head for the classes of `arch`."""


class Torchvision(Library):
    @property
    def _models(self) -> Any:
        return import_module("torchvision.models")

    def models(self) -> list[str]:
        # These two return several outputs while they train; timm's do not.
        return self._models.list_models(self._models, exclude=["googlenet", "inception_v3"])

    def tags(self, model: str) -> list[str]:
        weights = self._models.get_model_weights(model)
        return sorted((one.name for one in weights), key=lambda name: name != weights.DEFAULT.name)

    def normalisation(self, model: str, tag: str) -> Normalisation:
        transforms = self._models.get_model_weights(model)[tag].transforms()
        return list(transforms.mean), list(transforms.std)

    def build(self, model: str, tag: str, arch: Architecture, *, pretrained: bool) -> nn.Module:
        network = self._models.get_model(model, num_classes=arch.classes)
        if pretrained:
            published = self._models.get_model(model, weights=tag).state_dict()
            head = {name: new for name, new in network.state_dict().items() if new.shape != published[name].shape}
            network.load_state_dict(published | head)
        return network


class Timm(Library):
    @property
    def _timm(self) -> Any:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        try:
            return import_module("timm")
        except ModuleNotFoundError:
            raise FastatError("timm is not installed; `pip install timm` adds it") from None

    def models(self) -> list[str]:
        return self._timm.list_models()

    def tags(self, model: str) -> list[str]:
        tags = [name.partition(".")[2] for name in self._timm.list_pretrained(f"{model}.*")]
        return sorted(tags, key=lambda tag: tag != self._timm.get_pretrained_cfg(model).tag)

    def normalisation(self, model: str, tag: str) -> Normalisation:
        config = self._timm.get_pretrained_cfg(f"{model}.{tag}")
        return list(config.mean), list(config.std)

    def build(self, model: str, tag: str, arch: Architecture, *, pretrained: bool) -> nn.Module:
        name = f"{model}.{tag}" if tag else model
        config = self._timm.get_pretrained_cfg(name)
        size = arch.shape[1:] if config and config.fixed_input_size else None
        return self._timm.create_model(name, pretrained=pretrained, num_classes=arch.classes, img_size=size)


LIBRARIES: dict[str, Library] = {"torchvision": Torchvision(), "timm": Timm()}


def from_library(backbone: str) -> bool:
    prefix, colon, _ = backbone.partition(":")
    return bool(colon) and prefix in LIBRARIES


def spelled(backbone: str, *, pretrained: bool | None) -> str:
    """The checked name. With `pretrained` it ends in a tag, as a library's default weights change between versions.

    None says that the weights come from a file, so that a tag is neither needed nor wrong.
    """
    library, model, tag = _parts(backbone)
    prefix = backbone.partition(":")[0]
    if tag and pretrained is False:
        raise FastatError(f"{backbone} names published weights: set pretrained=true, or write {prefix}:{model}")
    if pretrained and not tag:
        if not (tags := library.tags(model)):
            raise FastatError(f"pretrained: {prefix} has no published weights for {model}")
        tag = tags[0]
    return f"{prefix}:{model}" + f".{tag}" * bool(tag)


def normalisation(backbone: str) -> Normalisation:
    """The one that the published weights expect."""
    library, model, tag = _parts(backbone)
    return library.normalisation(model, tag)


def build(arch: Architecture, *, pretrained: bool) -> nn.Module:
    library, model, tag = _parts(arch.backbone)
    try:
        return library.build(model, tag, arch, pretrained=pretrained)
    except Exception as error:  # each library, and each client that it downloads with, has errors of its own
        what = "get the published weights of" if pretrained else "build"
        raise FastatError(f"cannot {what} {arch.backbone}: {' '.join(str(error).split()):.300}") from error


def _parts(backbone: str) -> tuple[Library, str, str]:
    """Only names that the library lists get through: timm would also take the address of a repository."""
    prefix, _, name = backbone.partition(":")
    library, (model, _, tag) = LIBRARIES[prefix], name.partition(".")
    model = known(f"{prefix} model", model, library.models())
    return library, model, tag and known(f"tag of {model}", tag, library.tags(model))
