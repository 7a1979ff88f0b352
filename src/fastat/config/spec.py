"""A training run with every setting resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastat.config.recipes import RECIPES
from fastat.config.settings import Settings
from fastat.errors import FastatError, known, unknown
from fastat.formats.weights import OWN_MODULE
from fastat.methods.registry import METHODS
from fastat.methods.toolkit.method import Method
from fastat.models.registry import BACKBONES


@dataclass(frozen=True)
class RunSpec:
    method_name: str
    backbone: str
    recipe: str
    settings: Settings
    method: Method
    changes: dict[str, Any]  # the settings that differ from the recipe and the method's defaults

    def flat(self) -> dict[str, Any]:
        return self.settings.model_dump() | self.method.model_dump()

    def held_out(self, available: int) -> int:
        """How many of the training split's `available` images are kept for validation."""
        size = self.settings.val_size
        size = min(1000, max(available // 10, 1)) if size is None else size
        if size > available - 2:
            raise FastatError(f"val_size: {size} leaves too few of the {available} training images to train on")
        return size


def resolve(method: str, backbone: str | None, recipe: str | None, data: str, given: Mapping[str, Any]) -> RunSpec:
    """Settings come from `given`, else the method, else the recipe. `backbone` is None for the user's own module."""
    method = known("method", method, METHODS)
    kind = METHODS[method]
    recipe = known("recipe", recipe or kind.recipe, RECIPES)
    backbone = OWN_MODULE if backbone is None else known("backbone", backbone, BACKBONES)
    for key in given:
        if key not in Settings.model_fields and key not in kind.model_fields:
            raise unknown(f"{method} setting", key, [*Settings.model_fields, *kind.model_fields])

    def build(given: Mapping[str, Any]) -> RunSpec:
        values = RECIPES[recipe].on(data) | kind.defaults(data, given)
        if backbone == OWN_MODULE:
            values["normalise"] = False  # the module may do its own
        values |= given
        own = {key: values.pop(key) for key in kind.model_fields if key in values}
        return RunSpec(method, backbone, recipe, Settings.parse(values), kind.parse(own), {})

    spec, plain = build(given), build({}).flat()
    spec.changes.update({key: value for key, value in spec.flat().items() if value != plain[key]})
    if spec.settings.val_size == 0 and (
        spec.settings.select_on == "validation" or spec.settings.monitor_every or kind.checks
    ):
        raise FastatError("val_size: 0 needs select_on=test, and no checks within an epoch")
    if spec.settings.train_limit == 1:
        raise FastatError("train_limit: BatchNorm needs at least 2 images")
    return spec
