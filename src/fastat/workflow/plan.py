"""Studies expanded into jobs, at paths that hash all that determines their content."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fastat.config.identity import attacks_id, run_id
from fastat.data.catalog import DATASETS
from fastat.data.identity import identity
from fastat.errors import FastatError, within
from fastat.exchange.foreign import Foreign
from fastat.files import digest, typed_path
from fastat.formats.dataset import DATASET_FILE, DatasetRecord
from fastat.formats.run import RUN_FILE, SELECTION_FILE, RunRecord
from fastat.formats.study import Evaluation, Manifest, Published, Row, Seed
from fastat.formats.weights import IMPORTED
from fastat.models.registry import is_factory
from fastat.progress import console
from fastat.workflow import layout
from fastat.workflow.allocation import allocate, shard_count
from fastat.workflow.cost import Cost, evaluation_cost, training_cost
from fastat.workflow.jobs import Job
from fastat.workflow.site import Site
from fastat.workflow.studies import Experiment, Line, Resolved, Training


@dataclass(frozen=True)
class _Run:
    id: str
    name: str  # of its folders
    data: str  # the name of its prepared data's folder
    training: Training

    @property
    def files(self) -> list[str]:
        return layout.imported(self.name) if self.training.foreign else layout.published(self.name)


class Plan:
    """Grows as studies are asked for, so that only their sources are read. With a `site`, jobs are for a cluster."""

    def __init__(self, experiment: Experiment, site: Site | None = None) -> None:
        self.experiment, self.site = experiment, site
        self.miniature = experiment.params.miniature is not None
        self.jobs: dict[str, Job] = {}  # by the first file that each makes
        self.manifests: dict[str, Manifest] = {}
        self._data = cache(self._add_data)

    def study(self, name: str) -> Manifest:
        if name in self.experiment.faults:
            raise self.experiment.faults[name]
        if name not in self.manifests:
            self.manifests[name] = self._expand(name, self.experiment.studies[name])
        return self.manifests[name]

    def begun(self) -> list[str]:
        """The studies of which a run has started."""
        folders = {path.name for root in (layout.RUNS, layout.TRAINING) for path in root.glob("*")}
        stems = {name.rpartition("-")[0] for name in folders}

        def started(name: str) -> bool:
            # The first test reads no source, which for ImageNet takes long.
            if not any(_stem(line.trainings[0]) in stems for line in self.experiment.studies[name].lines):
                return False
            try:
                return bool(self.runs(name) & folders)
            except FastatError:  # a study that cannot be planned has no runs to show
                return False

        return [name for name in self.experiment.studies if started(name)]

    def runs(self, name: str) -> set[str]:
        """The names of the study's runs, surrogates included."""
        manifest = self.study(name)
        return {Path(seed.folder).name for row in manifest.rows + manifest.surrogates for seed in row.seeds}

    def jobs_of(self, name: str) -> list[Job]:
        """Every job on which the study rests."""
        found: dict[str, Job] = {}
        waiting = self.files(name)
        while waiting:
            if (output := waiting.pop()) in self.jobs and output not in found:
                found[output] = self.jobs[output]
                waiting += found[output].needs
        return list(found.values())

    def files(self, name: str) -> list[str]:
        """Every file that the study's report reads, and the weights behind them."""
        seeds = [seed for row in self.study(name).rows for seed in row.seeds]
        runs = [file for seed in seeds for file in self.jobs[f"{seed.folder}/{SELECTION_FILE}"].makes]
        return runs + [evaluation.file for seed in seeds for evaluation in seed.evaluations]

    def _expand(self, name: str, study: Resolved) -> Manifest:
        source = study.source
        imports = [line.trainings[0].foreign is not None for line in study.lines]
        manifest = Manifest(
            name=name,
            title=source.title or name,
            miniature=self.miniature,
            table=source.table,
            figures=source.figures,
            published=Published(**source.published.model_dump()) if source.published else None,
            attacks=study.columns,
            checkpoints=source.checkpoints * (not all(imports)) + [IMPORTED] * any(imports),
            notes=source.notes,
            compare=study.compare,
            rows=[],
        )
        for data in {line.trainings[0].data for line in study.lines} - self.experiment.sources.keys():
            if DATASETS[data].needs_source:
                manifest.left_out = (
                    f"it needs your own copy of {DATASETS[data].title}; "
                    f"add it to {layout.PARAMS} as `sources: {{{data}: /path/to/{data}}}`"
                )
                return manifest
        for line in study.lines:
            seeds = [self._seed(study, line, training) for training in line.trainings]
            manifest.rows.append(
                Row(label=line.label, published=line.published, differences=line.differences, seeds=seeds)
            )
            if line.surrogate:
                seeds = [self._seed(study, line, line.surrogate, evaluated=False)]
                row = Row(label="surrogate", published=None, differences=[], seeds=seeds)
                manifest.surrogates += [row] * (row not in manifest.surrogates)
        return manifest

    def _seed(self, study: Resolved, line: Line, training: Training, *, evaluated: bool = True) -> Seed:
        run = self._add_import(training, training.foreign) if training.foreign else self._add_run(training)
        checkpoints = [IMPORTED] if training.foreign else study.source.checkpoints
        surrogate = self._add_run(line.surrogate) if line.surrogate else None
        return Seed(
            seed=training.spec.settings.seed,
            run=run.id,
            folder=f"{layout.RUNS}/{run.name}",
            state=f"{layout.TRAINING}/{run.name}",
            evaluations=[
                self._add_evaluation(study, run, checkpoint, eps, surrogate)
                for checkpoint in (checkpoints if study.attacks and evaluated else ())
                for eps in study.radii or [training.spec.settings.eps]
            ],
        )

    def _add(self, job: Job) -> None:
        self.jobs[job.makes[0]] = job

    def _add_data(self, name: str) -> tuple[str, str]:
        """The data's identity, and the name of its folder."""
        given, named = self.experiment.sources.get(name), name in DATASETS
        source, size = (typed_path(given.path), given.size) if given else (None, None)
        with within(f"{layout.PARAMS}: sources.{name}"):
            found = self._identity(name, source, size)
        folder = f"{name}-{found}"
        args = [_as_path(source)] if source and not named else [name, *([f"--from={source}"] if source else [])]
        args += ["--size", str(size)] * (size is not None)
        args += ["--partial"] * (self.miniature and named and source is not None)
        args += ["--out", f"{layout.DATA}/{folder}", "--expect", found, "--cache", str(layout.SOURCE_DIGESTS)]
        threads = 1 if name == "digits" else None
        job = Job(rule="prepare", makes=layout.prepared(folder), needs=[], args=args, threads=threads)
        if source and not source.exists() and not job.done:
            raise FastatError(f"{layout.PARAMS}: sources.{name}: {source} does not exist")
        if source and source.exists() and job.done:
            root = DatasetRecord.read(layout.DATA / folder / DATASET_FILE).stream_root
            if root and not Path(root).is_relative_to(source.resolve()):
                raise FastatError(f"{layout.DATA / folder} reads from {root}; delete it, and only it is made again")
        self._add(job)
        return found, folder

    def _identity(self, name: str, source: Path | None, size: int | None) -> str:
        if source and not source.exists():
            # A clone has the prepared data from DVC, but perhaps not its source.
            records = map(DatasetRecord.read, layout.DATA.glob(f"{name}-{'?' * 16}/{DATASET_FILE}"))
            pulled = [record for record in records if record.source == str(source)]
            pulled = [record for record in pulled if record.size == size]
            usable = {record.identity for record in pulled if self.miniature or not record.partial}
            if len(usable) == 1:
                console.print(f"{source} is missing; using the data that was prepared from it")
                return usable.pop()
        named = name if name in DATASETS else None
        return identity(named, source, size=size, partial=self.miniature, cache=layout.SOURCE_DIGESTS)

    def _add_run(self, training: Training) -> _Run:
        spec = training.spec
        data_identity, data = self._data(training.data)
        found = run_id(spec, data_identity)
        name = f"{_stem(training)}-{found}"
        run = _Run(found, name, data, training)
        state, marker = f"{layout.TRAINING}/{name}", layout.trained(name)
        args = ["--data", f"{layout.DATA}/{data}", "--method", spec.method_name, "--backbone", spec.backbone]
        args += ["--recipe", spec.recipe]
        args += _repeated("--set", (f"{key}={json.dumps(value)}" for key, value in training.given.items()))
        args += ["--out", state, "--no-select", "--expect", found]
        ranks = self.site.ranks_of(name) if self.site and not self.miniature else 1
        size = self._size(training_cost(training), ranks=ranks)
        self._add(Job(rule="train", makes=[marker], needs=layout.prepared(data), args=args, state=state, **size))
        args = [state, "--out", f"{layout.RUNS}/{name}"]
        self._add(Job(rule="select", makes=layout.published(name), needs=[marker], args=args))
        return run

    def _add_import(self, training: Training, foreign: Foreign) -> _Run:
        data_identity, data = self._data(training.data)
        found = foreign.id(self._content(foreign), training.spec.backbone, data_identity)
        run = _Run(found, f"{_stem(training)}-{found}", data, training)
        args = ["--data", f"{layout.DATA}/{data}", "--backbone", training.spec.backbone, *foreign.options()]
        args += ["--out", f"{layout.RUNS}/{run.name}", "--expect", found, _as_path(foreign.path)]
        size = self._size(evaluation_cost(training, [], None if foreign.clean_accuracy else 1))
        job = Job(rule="import", makes=run.files, needs=layout.prepared(data), args=args, **size)
        if not (foreign.path.is_file() or job.done):
            raise FastatError(f"{layout.PARAMS}: weights: {foreign.weights} does not exist")
        self._add(job)
        return run

    def _content(self, foreign: Foreign) -> str:
        if foreign.path.is_file():
            return identity(None, foreign.path, cache=layout.SOURCE_DIGESTS)
        # As with a source, a clone may have the imported weights and not their file.
        records = map(RunRecord.read, layout.RUNS.glob(f"*-{IMPORTED}-*/{RUN_FILE}"))
        pulled = {one.settings["content"] for one in records if Path(one.settings.get("weights", "")) == foreign.path}
        if len(pulled) != 1:
            raise FastatError(f"{layout.PARAMS}: weights: {foreign.weights} does not exist")
        console.print(f"{foreign.weights} is missing; using the weights that were imported from it")
        return pulled.pop()

    def _add_evaluation(
        self, study: Resolved, run: _Run, checkpoint: str, eps: float, surrogate: _Run | None
    ) -> Evaluation:
        if surrogate and surrogate.id == run.id:
            raise FastatError(f"{layout.PARAMS}: {run.name} is its own surrogate; give `surrogate` another seed")
        attacks = attacks_id(study.attacks, eps, study.test_images, seed=0)
        file = layout.result(run.name, f"{checkpoint}-{digest([attacks, surrogate and surrogate.id, self.miniature])}")
        args = [layout.weights(run.name, checkpoint), "--data", f"{layout.DATA}/{run.data}", "--eps", repr(eps)]
        args += _repeated("--attack", study.attacks)
        args += ["--limit", str(study.test_images)] * (study.test_images is not None)
        args += ["--miniature"] * self.miniature + ["--if-selected"] * (checkpoint == "recovered")
        args += ["--backbone", run.training.spec.backbone] * is_factory(run.training.spec.backbone)
        needs = layout.prepared(run.data) + run.files
        if surrogate:
            args += ["--surrogate", layout.weights(surrogate.name, "best")]
            backbone = surrogate.training.spec.backbone
            args += ["--surrogate-backbone", backbone] * is_factory(backbone)
            needs += surrogate.files
        # On a cluster, outcomes are kept apart, so that one run's progress cannot pass for another's. A run's
        # checkpoints share theirs, since they are often the same weights.
        state = str(layout.OUTCOMES / run.name / repr(eps) if self.site else layout.OUTCOMES)
        args += ["--state", state, "--expect", attacks]
        cost = evaluation_cost(run.training, study.attacks.values(), study.test_images)
        parts = shard_count(cost, self.site) if self.site else 1
        shared: dict[str, Any] = {"rests_on": run.files, "state": state} | self._size(cost, parts=parts)
        markers = [layout.shard(run.name, Path(file).stem, f"{i + 1}-of-{parts}") for i in range(parts) if parts > 1]
        for i, marker in enumerate(markers):
            part = [*args, "--shard", f"{i + 1}/{parts}"]
            self._add(Job(rule="evaluate_shard", makes=[marker], needs=needs, args=part, shard=(i, parts), **shared))
        self._add(Job(rule="evaluate", makes=[file], needs=needs + markers, args=[*args, "--out", file], **shared))
        return Evaluation(checkpoint=checkpoint, eps=eps, file=file)

    def _size(self, cost: Cost, **division: int) -> dict[str, Any]:
        """A job's `threads` and `allocation`."""
        if self.site is None:
            return {"threads": 1 if cost.light else None}
        given = allocate(cost, self.site, **division)
        return {"threads": given.cpus * given.nodes // given.ranks, "allocation": given}


def _stem(training: Training) -> str:
    names = training.spec.backbone, training.spec.method_name
    return "-".join([training.data, *(re.sub(r"[^\w.-]", "_", name)[-50:] for name in names)])


def _as_path(path: Path) -> str:
    """Written so that it cannot be taken for a name or an option."""
    return str(path) if path.is_absolute() else f"./{path}"


def _repeated(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
