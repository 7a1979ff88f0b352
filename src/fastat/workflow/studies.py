"""Studies with every name and setting resolved. Nothing here touches data, so it all happens before any job."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fastat.attacks.registry import DEFAULT_ATTACKS, Attack, Transfer, parse_attacks
from fastat.config.recipes import RECIPES
from fastat.config.settings import Settings
from fastat.config.spec import RunSpec, resolve
from fastat.data.catalog import DATASETS
from fastat.data.content import CUSTOM
from fastat.errors import FastatError, known, unknown, within
from fastat.exchange.foreign import Foreign
from fastat.formats.weights import IMPORTED
from fastat.methods.toolkit.method import Method
from fastat.models.libraries import from_library
from fastat.models.registry import BACKBONES, spelled
from fastat.workflow import layout
from fastat.workflow.params import ImportedRow, Params, Row, Source, Study, read_params

MINIATURE_INTERVAL = 2  # batches between checks
MOST_RUNS, MOST_EVALUATIONS = 10_000, 100_000  # in all studies together


@dataclass(frozen=True)
class Training:
    data: str  # a named data set, or a key of `sources`
    spec: RunSpec
    given: dict[str, Any]  # what `--set` must say to get that spec
    foreign: Foreign | None = None  # weights to import instead; only the backbone and radius of `spec` then count


@dataclass(frozen=True)
class Line:
    """A row of a study: one training for each seed."""

    label: str
    published: str | None
    differences: list[str]  # from the published row's settings
    trainings: list[Training]
    surrogate: Training | None = None


@dataclass(frozen=True)
class Resolved:
    source: Study
    lines: list[Line]
    attacks: dict[str, Attack]
    columns: list[str]
    radii: list[float] | None
    test_images: int | None
    compare: str | None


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
            self._written = self.params.studies | papers
            self._added = self._added_rows()
            self._require_size()
            self.studies = {name: self._resolve(name, {}) for name in self._written}
            with within("run"):
                self.chosen = self.named(self.params.run)
            used = {line.trainings[0].data for study in self.studies.values() for line in study.lines}
            for name in self.sources.keys() - used - DATASETS.keys():
                raise FastatError(
                    f"sources.{name}: no study uses it, and it is an {unknown('data set', name, DATASETS)}"
                )

        # The top-level `set` need only suit the studies that are built, so its faults wait until one is asked for.
        self.faults: dict[str, FastatError] = {}
        for name in self._written if self.params.set else ():
            try:
                with within(f"{layout.PARAMS}: set, in study {name}"):
                    self.studies[name] = self._resolve(name, self.params.set)
            except FastatError as error:
                self.faults[name] = error

    def named(self, names: Iterable[str]) -> list[str]:
        """The studies that these targets build."""
        targets = self.targets()
        return list(dict.fromkeys(study for name in names for study in targets[known("study", name, targets)]))

    def targets(self) -> dict[str, list[str]]:
        """The studies that each target builds."""
        papers = {name: self._written[name] for name in self.papers if not self._written[name].standalone}
        return {
            "all_tables": [name for name, study in papers.items() if study.table],
            "all_figures": [name for name, study in papers.items() if study.figures],
        } | {name: [name] for name in self._written}

    def _added_rows(self) -> dict[str, dict[str, Row | ImportedRow]]:
        """For each study, the rows from `add_rows`, by their place in params.yaml."""
        added: dict[str, dict[str, Row | ImportedRow]] = {name: {} for name in self._written}
        for target, rows in self.params.add_rows.items():
            with within("add_rows"):
                for name in self.named([target]):
                    place = f"add_rows.{target}" + f", in study {name}" * (name != target)
                    added[name] |= {f"{place}: row {position}": row for position, row in enumerate(rows)}
        return added

    def _require_size(self) -> None:
        runs = evaluations = 0
        for name, study in self._written.items():
            for row in [*study.methods, *self._added[name].values()]:
                seeds = len(row.seeds or study.seeds or [0]) if isinstance(row, Row) else 1
                runs += seeds
                evaluations += seeds * len(study.checkpoints) * len(study.radii or [0])
        if runs > MOST_RUNS or evaluations > MOST_EVALUATIONS:
            raise FastatError(
                f"the studies have {runs:,} runs and {evaluations:,} evaluations, and the limits are {MOST_RUNS:,} "
                f"and {MOST_EVALUATIONS:,}; divide them between study folders"
            )

    def _resolve(self, name: str, overrides: dict[str, Any]) -> Resolved:
        study, miniature = self._written[name], self.params.miniature
        where = "" if overrides else f"studies.{name}: "  # a fault of the top-level `set` names its study already
        with within(f"{where}attacks"):
            texts = DEFAULT_ATTACKS if study.attacks is None else study.attacks
            attacks = parse_attacks(texts, miniature=miniature is not None)
            if study.table and not attacks:
                raise FastatError("a table needs at least one; for figures alone, add `table: false`")
            for figure in {"robustness-time", "accuracy-radius"} & set(study.figures) if not attacks else ():
                raise FastatError(f"the figure {figure} needs at least one")
        with within(f"{where}columns"):
            columns = [known("attack", label, attacks) for label in parse_attacks(study.columns or attacks)]
        transfers = any(isinstance(attack, Transfer) for attack in attacks.values())
        rows = {f"{where}methods.{position}": row for position, row in enumerate(study.methods)} | self._added[name]
        lines: dict[object, Line] = {}
        for place, row in rows.items():
            with within(place):
                if isinstance(row, ImportedRow):
                    line = self._imported_line(study, row, overrides)
                else:
                    line = self._line(
                        study, row, overrides, shipped=name in self.papers and place not in self._added[name]
                    )
                first = line.trainings[0]
                if transfers:
                    with within("surrogate"):
                        line = replace(line, surrogate=self._surrogate(study, first, overrides))
                key = line.label, first.data, first.spec.backbone, first.spec.settings.eps
                if lines.setdefault(key, line) is not line:
                    raise FastatError(f"two rows are both '{line.label}'; give one a `label`")
        if all(isinstance(row, ImportedRow) for row in rows.values()):
            for figure in sorted(set(study.figures) - {"accuracy-radius"}):
                raise FastatError(f"{where}figures: {figure} shows training, and every row is imported")
        with within(f"{where}compare"):
            compare = study.compare and known("row", study.compare, [line.label for line in lines.values()])
        radii, images = study.radii, self.params.test_images or study.test_images
        if miniature:
            images = miniature.test_images
            radii = radii and list(dict.fromkeys([radii[0], radii[len(radii) // 2], radii[-1]]))
        return Resolved(study, list(lines.values()), attacks, columns, radii, images, compare)

    def _line(self, study: Study, row: Row, overrides: dict[str, Any], *, shipped: bool) -> Line:
        seeds = row.seeds or study.seeds or [0]
        seeds = seeds[: self.params.miniature.seeds] if self.params.miniature else seeds
        trainings = [self._training(study, row, seed, overrides) for seed in seeds]
        first = trainings[0]
        label = " ".join([first.spec.method_name, *(f"{key}={value}" for key, value in row.set.items())])
        # In the papers' own studies, a row's `set` is what makes it the published variant.
        expected = {"seed", *(row.set.keys() - overrides.keys() if shipped else ())}
        changes = first.spec.changes if study.published and not self.params.miniature else {}
        differences = [f"{key}={value}" for key, value in changes.items() if key not in expected]
        return Line(row.label or label, row.published, differences, trainings)

    def _imported_line(self, study: Study, row: ImportedRow, overrides: dict[str, Any]) -> Line:
        data, backbone = self._data_and_backbone(study, row)
        recipe, given = self._recipe(study.recipe)
        given |= study.set | ({} if row.eps is None else {"eps": row.eps}) | overrides
        radius = {"eps": given["eps"]} if "eps" in given else {}
        spec = resolve("standard", None, recipe, CUSTOM, radius | {"miniature": self.params.miniature is not None})
        spec = replace(spec, method_name=IMPORTED, backbone=spelled(backbone, pretrained=None))
        return Line(row.label or row.path.stem, None, [], [Training(data, spec, {}, row)])

    def _surrogate(self, study: Study, target: Training, overrides: dict[str, Any]) -> Training:
        wanted, spec = study.surrogate, target.spec
        inherited = {"eps": spec.settings.eps}
        if wanted.backbone is None and from_library(spec.backbone):
            inherited["pretrained"] = "." in spec.backbone  # the name then says which weights
        fitted = {"data": target.data, "backbone": wanted.backbone or spec.backbone, "set": inherited | wanted.set}
        seed = (wanted.seeds or Study.model_fields["surrogate"].default.seeds)[0]
        return self._training(study, wanted.model_copy(update=fitted), seed, overrides)

    def _data_and_backbone(self, study: Study, row: Row | ImportedRow) -> tuple[str, str]:
        data, backbone = row.data or study.data, row.backbone or study.backbone
        if data is None or backbone is None:
            raise FastatError(f"set {'backbone' if data else 'data'}, for this row or for its study")
        return known("data set", data, [*DATASETS, *self.sources]), backbone

    def _training(self, study: Study, row: Row, seed: int, overrides: dict[str, Any]) -> Training:
        data, backbone = self._data_and_backbone(study, row)
        recipe, given = self._recipe(row.recipe or study.recipe)
        given |= study.set | row.set | overrides
        if "seed" in given:
            raise FastatError("seed: in a study, list them as `seeds: [0, 1]`")
        name = data if data in DATASETS else CUSTOM
        given["seed"] = seed
        spec = resolve(row.method, backbone, recipe, name, given)
        if self.params.miniature:
            unused = {"test_images", "seeds"} | ({"width"} if spec.backbone not in BACKBONES else set())
            given |= self.params.miniature.model_dump(exclude=unused) | {"miniature": True}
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


def _sources(params: Params) -> dict[str, Source]:
    sources = {}
    for written, source in params.sources.items():
        name = written
        with suppress(FastatError):  # any other name is the user's own data
            name = known("data set", written, DATASETS)
        if source and name in sources:
            raise FastatError(f"sources.{written}: {name} is given twice")
        if source:
            sources[name] = source
    return sources
