"""Studies with every name and setting resolved. Nothing here touches data, so it all happens before any job."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastat.attacks.registry import DEFAULT_ATTACKS, Attack, Transfer, parse_attacks
from fastat.config.recipes import RECIPES
from fastat.config.settings import Settings
from fastat.config.spec import RunSpec, resolve
from fastat.data.catalog import DATASETS
from fastat.data.content import CUSTOM
from fastat.errors import FastatError, known, unknown, within
from fastat.methods.toolkit.method import Method
from fastat.workflow import layout
from fastat.workflow.params import Params, Row, Study, read_params

MINIATURE_INTERVAL = 2  # batches between checks


@dataclass(frozen=True)
class Training:
    data: str  # a named data set, or a key of `sources`
    spec: RunSpec
    given: dict[str, Any]  # what `--set` must say to get that spec


@dataclass(frozen=True)
class Line:
    """A row of a study: one training for each seed."""

    label: str
    published: str | None
    trainings: list[Training]
    surrogate: Training | None


@dataclass(frozen=True)
class Resolved:
    source: Study
    lines: list[Line]
    attacks: dict[str, Attack]
    columns: list[str]
    radii: list[float] | None
    test_images: int | None


class Experiment:
    """params.yaml and the papers' studies, all checked."""

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        self.params, papers = read_params(overrides)
        self.papers = list(papers)
        with within(layout.PARAMS):
            self.sources = _sources(self.params)
            for name, recipe in self.params.recipes.items():
                with within(f"recipes.{name}"):
                    _check_recipe(recipe)
            self.studies: dict[str, Resolved] = {}
            for name, study in (self.params.studies | papers).items():
                with within(f"studies.{name}"):
                    self.studies[name] = self._resolve(study)
            with within("run"):
                self.chosen = list(dict.fromkeys(known("study", name, self.studies) for name in self.params.run))
            used = {line.trainings[0].data for study in self.studies.values() for line in study.lines}
            for name in self.sources.keys() - used - DATASETS.keys():
                raise FastatError(
                    f"sources.{name}: no study uses it, and it is an {unknown('data set', name, DATASETS)}"
                )

    def targets(self) -> dict[str, list[str]]:
        """The studies that each target builds."""
        papers = {name: self.studies[name].source for name in self.papers}
        return {
            "all_tables": [name for name, study in papers.items() if study.table],
            "all_figures": [name for name, study in papers.items() if study.figures],
        } | {name: [name] for name in self.studies}

    def _resolve(self, study: Study) -> Resolved:
        miniature = self.params.miniature
        with within("attacks"):
            texts = DEFAULT_ATTACKS if study.attacks is None else study.attacks
            attacks = parse_attacks(texts, miniature=miniature is not None)
            if study.table and not attacks:
                raise FastatError("a table needs at least one; for figures alone, add `table: false`")
        with within("columns"):
            columns = [known("attack", label, attacks) for label in parse_attacks(study.columns or attacks)]
        transfers = any(isinstance(attack, Transfer) for attack in attacks.values())
        lines = []
        for position, row in enumerate(study.methods):
            with within(f"methods.{position}"):
                lines.append(self._line(study, row, transfers))
        _require_distinct(lines)
        radii, images = study.radii, self.params.test_images or study.test_images
        if miniature:
            images = miniature.test_images
            radii = radii and list(dict.fromkeys([radii[0], radii[len(radii) // 2], radii[-1]]))
        return Resolved(study, lines, attacks, columns, radii, images)

    def _line(self, study: Study, row: Row, transfers: bool) -> Line:
        seeds = row.seeds or study.seeds or [0]
        seeds = seeds[: self.params.miniature.seeds] if self.params.miniature else seeds
        trainings = [self._training(study, row, seed) for seed in seeds]
        first, surrogate = trainings[0], None
        if transfers:
            with within("surrogate"):
                wanted = study.surrogate
                fitted = {
                    "data": first.data,
                    "backbone": wanted.backbone or first.spec.backbone,
                    "set": {"eps": first.spec.settings.eps} | wanted.set,
                }
                seed = (wanted.seeds or Study.model_fields["surrogate"].default.seeds)[0]
                surrogate = self._training(study, wanted.model_copy(update=fitted), seed)
        label = " ".join([first.spec.method_name, *(f"{key}={value}" for key, value in row.set.items())])
        return Line(row.label or label, row.published, trainings, surrogate)

    def _training(self, study: Study, row: Row, seed: int) -> Training:
        data, backbone = row.data or study.data, row.backbone or study.backbone
        if data is None or backbone is None:
            raise FastatError(f"set {'backbone' if data else 'data'}, for this row or for its study")
        data = known("data set", data, [*DATASETS, *self.sources])
        recipe, given = self._recipe(row.recipe or study.recipe)
        given |= study.set | row.set | self.params.set
        if "seed" in given:
            raise FastatError("seed: in a study, list them as `seeds: [0, 1]`")
        name = data if data in DATASETS else CUSTOM
        given["seed"] = seed
        spec = resolve(row.method, backbone, recipe, name, given)
        if self.params.miniature:
            given |= self.params.miniature.model_dump(exclude={"test_images", "seeds"}) | {"miniature": True}
            given |= {key: MINIATURE_INTERVAL for key in ("check_every", "monitor_every") if spec.flat().get(key)}
            spec = resolve(row.method, backbone, recipe, name, given)
        if data in DATASETS:
            spec.held_out(DATASETS[data].sizes["train"])
        flat = spec.flat()
        return Training(data, spec, {key: flat[key] for key in given})

    def _recipe(self, name: str | None) -> tuple[str | None, dict[str, Any]]:
        """A built-in recipe's name, and the settings that the user's own recipe lays over it."""
        if name is None:
            return None, {}
        name = known("recipe", name, [*self.params.recipes, *RECIPES])
        if name not in self.params.recipes:
            return name, {}
        given = dict(self.params.recipes[name])
        base = given.pop("base", None)
        return (name if name in RECIPES else None) if base is None else str(base), given


def _check_recipe(recipe: Mapping[str, Any]) -> None:
    """A recipe suits any method, so it holds none of a method's own settings."""
    given = dict(recipe)
    base = RECIPES[known("recipe", str(given.pop("base", Method.recipe)), RECIPES)]
    for key in given.keys() - Settings.model_fields.keys():
        raise unknown("setting", key, Settings.model_fields)
    Settings.parse(base.on(CUSTOM) | given)


def _sources(params: Params) -> dict[str, Path]:
    sources = {}
    for name, path in params.sources.items():
        with suppress(FastatError):  # any other name is the user's own data
            name = known("data set", name, DATASETS)
        if path:
            sources[name] = Path(path).expanduser()
    return sources


def _require_distinct(lines: list[Line]) -> None:
    seen = set()
    for line in lines:
        first = line.trainings[0]
        key = line.label, first.data, first.spec.backbone, first.spec.settings.eps
        if key in seen:
            raise FastatError(f"two rows are both '{line.label}'; give one a `label`")
        seen.add(key)
