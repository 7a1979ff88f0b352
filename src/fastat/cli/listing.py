"""`fastat list`."""

import inspect
from typing import Annotated

from typer import Argument

from fastat.errors import known


def _methods() -> dict[str, str]:
    from fastat.methods.registry import METHODS

    return {name: _summary(method) for name, method in METHODS.items()}


def _recipes() -> dict[str, str]:
    from fastat.config.recipes import RECIPES

    return {name: recipe.summary for name, recipe in RECIPES.items()}


def _backbones() -> dict[str, str]:
    from fastat.models.registry import BACKBONES

    return {name: _summary(backbone) for name, backbone in BACKBONES.items()}


def _attacks() -> dict[str, str]:
    from fastat.attacks.registry import ATTACKS

    return {name: summary for name, (summary, _, _) in ATTACKS.items()}


def _datasets() -> dict[str, str]:
    from fastat.data.catalog import DATASETS

    return {
        name: f"{data.title}: {data.classes:,} classes, {data.sizes['train']:,} training images"
        for name, data in DATASETS.items()
    }


def _studies() -> dict[str, str]:
    from fastat.workflow.params import read_params

    params, papers = read_params({})
    return {name: study.title or name for name, study in (params.studies | papers).items()}


def _summary(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0].rstrip(".")


_KINDS = {lister.__name__[1:]: lister for lister in (_methods, _recipes, _backbones, _attacks, _datasets, _studies)}


def list_names(kind: Annotated[str, Argument(metavar="{" + ",".join(_KINDS) + "}")]) -> None:
    """List the names that commands and params.yaml accept."""
    summaries = _KINDS[known("kind", kind, _KINDS)]()
    width = max(map(len, summaries), default=0)
    for name, summary in summaries.items():
        print(f"{name:{width}}  {summary}")
