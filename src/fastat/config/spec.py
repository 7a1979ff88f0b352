"""A training run with every setting resolved."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastat import own_code
from fastat.config.recipes import RECIPES
from fastat.config.settings import Settings
from fastat.config.source import class_digest, family_digest, own_digest
from fastat.errors import FastatError, known, unknown
from fastat.formats.weights import OWN_MODULE, USUAL_WIDTH
from fastat.methods.registry import METHODS
from fastat.methods.toolkit.method import Method
from fastat.models.libraries import from_library
from fastat.models.registry import BACKBONES, is_factory, spelled


@dataclass(frozen=True)
class RunSpec:
    method_name: str
    backbone: str
    recipe: str
    settings: Settings
    method: Method
    changes: dict[str, Any]  # the settings that differ from the recipe and the method's defaults
    method_code: str  # a digest of its source
    backbone_code: str | None  # likewise, unless it is a library's or the user's module

    def flat(self) -> dict[str, Any]:
        return self.settings.model_dump() | self.method.model_dump()

    def held_out(self, available: int) -> int:
        """How many of the training split's `available` images are kept for validation."""
        size = self.settings.val_size
        size = min(1000, max(available // 10, 1)) if size is None else size
        if size > available - 2:
            raise FastatError(f"val_size: {size} leaves too few of the {available} training images to train on")
        return size


def resolve(
    method: str | type[Method], backbone: str | None, recipe: str | None, data: str, given: Mapping[str, Any]
) -> RunSpec:
    """Settings come from `given`, else the method, else the recipe. `backbone` is None for the user's own module."""
    name, kind, code = _method(method)
    recipe = known("recipe", recipe or kind.recipe, RECIPES)
    for key in given:
        if key not in Settings.model_fields and key not in kind.model_fields:
            raise unknown(f"{name} setting", key, [*Settings.model_fields, *kind.model_fields])

    def build(given: Mapping[str, Any]) -> tuple[Settings, Method]:
        values = RECIPES[recipe].on(data) | kind.defaults(data, given)
        if backbone is None or is_factory(backbone):
            values["normalise"] = False  # the module may do its own
        values |= given
        own = {key: values.pop(key) for key in kind.model_fields if key in values}
        return Settings.parse(values), kind.parse(own)

    settings, chosen = build(given)
    _require_recordable(name, chosen)
    named = OWN_MODULE if backbone is None else spelled(backbone, pretrained=settings.pretrained)
    if settings.pretrained:
        if not from_library(named):
            raise FastatError(f"pretrained: {named} has no published weights; use torchvision:NAME or timm:NAME")
        if "normalise" in given and not settings.normalise:
            raise FastatError("normalise: pretrained weights need the normalisation that they were trained with")
        settings = settings.model_copy(update={"normalise": True})
    if backbone is not None:
        require_width(named, settings.width)
    spec = RunSpec(name, named, recipe, settings, chosen, {}, code, backbone_code(named))
    plain = {key: value for part in build({}) for key, value in part.model_dump().items()}
    spec.changes.update({key: value for key, value in spec.flat().items() if value != plain[key]})
    if spec.settings.val_size == 0 and (
        spec.settings.select_on == "validation" or spec.settings.monitor_every or kind.checks
    ):
        raise FastatError("val_size: 0 needs select_on=test, and no checks within an epoch")
    if spec.settings.train_limit == 1:
        raise FastatError("train_limit: BatchNorm needs at least 2 images")
    return spec


def backbone_code(backbone: str) -> str | None:
    if backbone in BACKBONES:
        return family_digest(BACKBONES[backbone])
    return own_digest(backbone) if is_factory(backbone) else None


def require_width(backbone: str, width: int) -> None:
    if width != USUAL_WIDTH and backbone not in BACKBONES:
        raise FastatError(f"width: only the built-in backbones can be scaled, not {backbone}")


def _require_recordable(name: str, method: Method) -> None:
    for key, value in method.model_dump().items():
        try:
            json.dumps(value)
        except TypeError:
            raise FastatError(f"{name}: its setting '{key}' must be a number, text, a flag or a list of them") from None


def _method(method: str | type[Method]) -> tuple[str, type[Method], str]:
    """Its name, its class and a digest of its source."""
    if isinstance(method, str) and own_code.is_reference(method):
        name = own_code.spelled(method)
        return name, _own_method(name, own_code.load(name)), own_digest(name)
    if not isinstance(method, str):
        name = f"{method.__module__}:{method.__name__}" if inspect.isclass(method) else f"method {method!r}"
        return name, _own_method(name, method), class_digest(method)
    try:
        name = known("method", method, METHODS)
    except FastatError as error:
        raise FastatError(f"{error} (or write FILE:CLASS for your own)") from None
    return name, METHODS[name], family_digest(METHODS[name])


def _own_method(name: str, kind: object) -> type[Method]:
    if not (inspect.isclass(kind) and issubclass(kind, Method)):
        raise FastatError(f"{name} is not a subclass of fastat.Method")
    if inspect.isabstract(kind):
        raise FastatError(f"{name} must define step(self, ctx, batch)")
    for key, field in kind.model_fields.items():
        if key in Settings.model_fields:
            raise FastatError(f"{name}: '{key}' is a setting of every run; give your own another name")
        if field.is_required():
            raise FastatError(f"{name}: its setting '{key}' needs a default")
    return kind
