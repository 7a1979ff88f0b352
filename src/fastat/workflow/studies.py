"""Studies with every name and setting resolved. Nothing here touches data, so it all happens before any job."""

from collections.abc import Iterable, Mapping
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
    differences: list[str]  # from the published row's settings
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
                    if name in RECIPES:
                        raise FastatError(f"that name is taken; give yours another, with `base: {name}`")
                    _check_recipe(recipe)
            self.studies: dict[str, Resolved] = {}
            for name, study in (self.params.studies | papers).items():
                with within(f"studies.{name}"):
                    self.studies[name] = self._resolve(study, {}, shipped=name in papers)
            with within("run"):
                self.chosen = self.named(self.params.run)
            used = {line.trainings[0].data for study in self.studies.values() for line in study.lines}
            for name in self.sources.keys() - used - DATASETS.keys():
                raise FastatError(
                    f"sources.{name}: no study uses it, and it is an {unknown('data set', name, DATASETS)}"
                )

        # The top-level `set` need only suit the studies that are built, so its faults wait until one is asked for.
        self.faults: dict[str, FastatError] = {}
        for name, study in (self.params.studies | papers).items() if self.params.set else ():
            try:
                with within(f"{layout.PARAMS}: set, in study {name}"):
                    self.studies[name] = self._resolve(study, self.params.set, shipped=name in papers)
            except FastatError as error:
                self.faults[name] = error

    def named(self, names: Iterable[str]) -> list[str]:
        """The studies that these targets build."""
        targets = self.targets()
        return list(dict.fromkeys(study for name in names for study in targets[known("study", name, targets)]))

    def targets(self) -> dict[str, list[str]]:
        """The studies that each target builds."""
        papers = {name: self.studies[name].source for name in self.papers}
        return {
            "all_tables": [name for name, study in papers.items() if study.table],
            "all_figures": [name for name, study in papers.items() if study.figures],
        } | {name: [name] for name in self.studies}

    def _resolve(self, study: Study, overrides: dict[str, Any], *, shipped: bool) -> Resolved:
        miniature = self.params.miniature
        with within("attacks"):
            texts = DEFAULT_ATTACKS if study.attacks is None else study.attacks
            attacks = parse_attacks(texts, miniature=miniature is not None)
            if study.table and not attacks:
                raise FastatError("a table needs at least one; for figures alone, add `table: false`")
            for figure in {"robustness-time", "accuracy-radius"} & set(study.figures) if not attacks else ():
                raise FastatError(f"the figure {figure} needs at least one")
        with within("columns"):
            columns = [known("attack", label, attacks) for label in parse_attacks(study.columns or attacks)]
        transfers = any(isinstance(attack, Transfer) for attack in attacks.values())
        lines = []
        for position, row in enumerate(study.methods):
            with within(f"methods.{position}"):
                lines.append(self._line(study, row, overrides, transfers=transfers, shipped=shipped))
        _require_distinct(lines)
        radii, images = study.radii, self.params.test_images or study.test_images
        if miniature:
            images = miniature.test_images
            radii = radii and list(dict.fromkeys([radii[0], radii[len(radii) // 2], radii[-1]]))
        return Resolved(study, lines, attacks, columns, radii, images)

    def _line(self, study: Study, row: Row, overrides: dict[str, Any], *, transfers: bool, shipped: bool) -> Line:
        seeds = row.seeds or study.seeds or [0]
        seeds = seeds[: self.params.miniature.seeds] if self.params.miniature else seeds
        trainings = [self._training(study, row, seed, overrides) for seed in seeds]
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
                surrogate = self._training(study, wanted.model_copy(update=fitted), seed, overrides)
        label = " ".join([first.spec.method_name, *(f"{key}={value}" for key, value in row.set.items())])
        # In the papers' own studies, a row's `set` is what makes it the published variant.
        expected = {"seed", *(row.set.keys() - overrides.keys() if shipped else ())}
        changes = first.spec.changes if study.published and not self.params.miniature else {}
        differences = [f"{key}={value}" for key, value in changes.items() if key not in expected]
        return Line(row.label or label, row.published, differences, trainings, surrogate)

    def _training(self, study: Study, row: Row, seed: int, overrides: dict[str, Any]) -> Training:
        data, backbone = row.data or study.data, row.backbone or study.backbone
        if data is None or backbone is None:
            raise FastatError(f"set {'backbone' if data else 'data'}, for this row or for its study")
        data = known("data set", data, [*DATASETS, *self.sources])
        recipe, given = self._recipe(row.recipe or study.recipe)
        given |= study.set | row.set | overrides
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
        return (None if base is None else str(base)), given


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
