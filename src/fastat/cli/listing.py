"""`fastat list`."""

import inspect
from typing import Annotated

from typer import Argument

from fastat.errors import known


def _methods() -> dict[str, str]:
    from fastat.methods.registry import METHODS

    own = {"FILE:CLASS": "Your own subclass of fastat.Method, such as mine:Mine in mine.py"}
    return {name: _summary(method) for name, method in METHODS.items()} | own


def _recipes() -> dict[str, str]:
    from fastat.config.recipes import RECIPES

    return {name: recipe.summary for name, recipe in RECIPES.items()}


def _backbones() -> dict[str, str]:
    from fastat.models.registry import BACKBONES, OTHER_BACKBONES

    return {name: _summary(backbone) for name, backbone in BACKBONES.items()} | OTHER_BACKBONES


def _attacks() -> dict[str, str]:
    from fastat.attacks.registry import ATTACKS

    return {name: summary for name, (summary, _, _) in ATTACKS.items()}


def _datasets() -> dict[str, str]:
    from fastat.data.catalog import DATASETS

    return {
        name: f"{data.title}: {data.classes:,} classes, {data.sizes['train']:,} training images"
        for name, data in DATASETS.items()
    }


def _layouts() -> dict[str, str]:
    from fastat.exchange.layouts import LAYOUTS

    return {name: layout.summary for name, layout in LAYOUTS.items()}


def _studies() -> dict[str, str]:
    from fastat.workflow.params import read_params

    params, papers = read_params({})
    return {name: study.title or name for name, study in (params.studies | papers).items()}


def _summary(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0].rstrip(".")


_LISTERS = _methods, _recipes, _backbones, _attacks, _datasets, _layouts, _studies
_KINDS = {lister.__name__[1:]: lister for lister in _LISTERS}


def list_names(kind: Annotated[str, Argument(metavar="{" + ",".join(_KINDS) + "}")]) -> None:
    """List the names that commands and params.yaml accept."""
    summaries = _KINDS[known("kind", kind, _KINDS)]()
    width = max(map(len, summaries), default=0)
    for name, summary in summaries.items():
        print(f"{name:{width}}  {summary}")
