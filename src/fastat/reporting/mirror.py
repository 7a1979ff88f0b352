"""Copies the stored files into MLflow, one run for each training. The files remain the record."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from fastat.errors import FastatError
from fastat.files import digest, write_text
from fastat.formats.result import CLEAN, WORST_CASE, Result
from fastat.formats.run import RUN_FILE, RunRecord
from fastat.formats.study import Manifest, Seed
from fastat.formats.weights import IMPORTED
from fastat.reporting.runs import Run, content_digest, input_files, read_result
from fastat.reporting.study import backbone_name, data_name
from fastat.reporting.tracking import connect, experiment_name, is_server, require_answer, tracking_uri
from fastat.values import format_radius

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as Tracked

__all__ = ["mirror", "tracking_uri"]

_LOCK, _STAMP = Path("state/mlflow.lock"), Path("state/mlflow.stamp")
_ID, _STARTED, _CONTENT, _EPOCHS, _CHECKS = (
    f"fastat.{key}" for key in ("id", "started", "content", "epochs", "checks")
)
_CURVES = ("loss", "val_clean", "val_pgd10", "attack_success", "delta_l2", "lr", "eps")

Point = tuple[str, float, float, int]  # name, value, Unix time, step


@dataclass
class _Training:
    """A run that has started, and all that the studies ask of it."""

    seed: Seed
    folder: Path
    labels: dict[str, str] = field(default_factory=dict)  # its row, by study

    @cached_property
    def content(self) -> str:
        return digest([self.labels, content_digest([Path(__file__), *input_files(self.seed, self.folder)])])


def mirror(manifests: Sequence[Manifest]) -> int:
    """Bring MLflow up to date with the studies' runs, and return how many of them it had to touch."""
    uri = tracking_uri()
    if is_server(uri):
        require_answer(uri)
    _LOCK.parent.mkdir(exist_ok=True)
    with FileLock(_LOCK):
        trainings = _trainings(manifests)
        studies = [manifest.name for manifest in manifests]
        wanted = [uri, experiment_name(), studies, {key: training.content for key, training in trainings.items()}]
        if not trainings or (_STAMP.is_file() and _STAMP.read_text() == _stamp(uri, wanted)):
            return 0
        touched = 0
        with connect(uri) as (client, experiment):
            known = {tracked.data.tags.get(_ID, ""): tracked for tracked in _tracked(client, experiment)}
            for key, tracked in known.items():
                listed = trainings[key].labels if key in trainings else {}
                _withdraw(client, tracked, [study for study in studies if study not in listed])
            for key, training in trainings.items():
                if key not in known or known[key].data.tags.get(_CONTENT) != training.content:
                    with suppress(FileNotFoundError):  # not written yet, or moved since: the next call sees it
                        _update(client, experiment, known.get(key), training)
                        touched += 1
        write_text(_STAMP, _stamp(uri, wanted) or "")
        return touched


def _stamp(uri: str, wanted: object) -> str | None:
    """A hash of the runs and of a SQLite file, which spares an unchanged call the import of MLflow."""
    database = Path(uri.removeprefix("sqlite:///"))
    if not uri.startswith("sqlite:///") or not database.is_file():
        return None
    status = database.stat()
    return digest([wanted, status.st_ino, status.st_size, status.st_mtime_ns])


def _trainings(manifests: Sequence[Manifest]) -> dict[str, _Training]:
    trainings: dict[str, _Training] = {}
    for manifest in manifests:
        for row in manifest.rows + manifest.surrogates:
            for seed in row.seeds:
                for folder in [Path(name) for name in (seed.folder, seed.state) if Path(name, RUN_FILE).is_file()][:1]:
                    blank = _Training(seed.model_copy(update={"evaluations": []}), folder)
                    training = trainings.setdefault(seed.run, blank)
                    training.seed.evaluations += [
                        one for one in seed.evaluations if one not in training.seed.evaluations
                    ]
                    training.labels[manifest.name] = row.label
    return trainings


def _tracked(client: "MlflowClient", experiment: str) -> Iterator["Tracked"]:
    token = None
    while True:
        page = client.search_runs([experiment], page_token=token)
        yield from page
        if not (token := page.token):
            return


def _withdraw(client: "MlflowClient", tracked: "Tracked", studies: Sequence[str]) -> None:
    """Untag a run that these studies no longer name. Runs that another working folder mirrored are left alone."""
    tags = tracked.data.tags
    outdated = [key for study in studies if (key := _safe(f"study.{study}")) in tags]
    if outdated and tags.get("working_folder") == str(Path.cwd()):
        client.set_tag(tracked.info.run_id, _CONTENT, "")
        for key in outdated:
            client.delete_tag(tracked.info.run_id, key)


def _update(client: "MlflowClient", experiment: str, tracked: "Tracked | None", training: _Training) -> None:
    from mlflow.entities import Metric, Param, RunTag

    run = Run(RunRecord.read(training.folder / RUN_FILE), training.folder)
    record, epochs, checks = run.record, run.epochs, run.checks
    if tracked and tracked.data.tags.get(_STARTED) != repr(record.started):
        client.delete_run(tracked.info.run_id)  # it was trained again, and MLflow cannot forget a curve
        tracked = None
    if tracked is None:
        identity = {_ID: record.id, _STARTED: repr(record.started)}
        tracked = client.create_run(experiment, int(1000 * record.started), identity, _name(training, record))
    run_id, known = tracked.info.run_id, tracked.data

    scores, remarks = _scores(training)
    points = list(_curves(run, int(known.tags.get(_EPOCHS, 0)), int(known.tags.get(_CHECKS, 0))))
    points += [(name, value, time.time(), 0) for name, value in scores.items() if known.metrics.get(name) != value]
    params = {"method": record.method, "backbone": record.backbone, "recipe": record.recipe} | record.settings
    client.log_batch(
        run_id,
        [Metric(name, value, int(1000 * moment), step) for name, value, moment, step in points],
        [Param(key, str(value)) for key, value in (params | {"data": data_name(record.data)}).items()],
        [RunTag(_safe(key), str(value)) for key, value in (_tags(training, run) | remarks).items()],
    )
    if record.finished:
        client.set_terminated(run_id, end_time=int(1000 * (epochs[-1].time if epochs else record.started)))
    # These go last, so that a call that was cut short is repeated. MLflow ignores a point that it already has.
    done = {_EPOCHS: len(epochs), _CHECKS: len(checks), _CONTENT: training.content}
    client.log_batch(run_id, tags=[RunTag(key, str(value)) for key, value in done.items()])


def _name(training: _Training, record: RunRecord) -> str:
    label = next(iter(training.labels.values())) + (" (miniature)" if record.settings.get("miniature") else "")
    setting = [data_name(record.data), backbone_name(record), format_radius(record.settings["eps"])]
    facts = [IMPORTED, *setting[:2]] if record.method == IMPORTED else [f"seed {record.settings['seed']}", *setting]
    return ", ".join([label[:120], *facts, record.id[:6]])


def _tags(training: _Training, run: Run) -> dict[str, Any]:
    record = run.record
    return {f"study.{name}": label for name, label in training.labels.items()} | {
        "commit": record.commit or "not recorded",
        "data_fingerprint": record.data.fingerprint,
        "hardware": run.hardware,
        "folder": training.seed.folder,
        "working_folder": Path.cwd(),
        "collapsed": f"at step {record.collapse.step}" if record.collapse else "unknown" if run.imported else "no",
    }


def _curves(run: Run, epochs_done: int, checks_done: int) -> Iterator[Point]:
    """The points that MLflow lacks: of epochs by epoch, and of checks by step."""
    seconds = 0.0
    for index, epoch in enumerate(run.epochs):
        seconds += epoch.training.seconds + epoch.detector.seconds
        if index >= epochs_done:
            yield "train_seconds", seconds, epoch.time, epoch.epoch
            yield from ((key, getattr(epoch, key), epoch.time, epoch.epoch) for key in _CURVES)
    for check in run.checks[checks_done:]:
        for key in ("clean", "fgsm", "pgd10"):
            if (value := getattr(check, key)) is not None:
                yield f"{check.by}/{key}", value, check.time, check.step


def _scores(training: _Training) -> tuple[dict[str, float], dict[str, str]]:
    """Test accuracies, and the attacks' notes. Of two evaluations under the same conditions, the lower counts."""
    scores: dict[str, float] = {}
    remarks = {}
    for evaluation in training.seed.evaluations:
        try:
            result = read_result(training.seed, evaluation)
        except (FileNotFoundError, FastatError):  # not evaluated yet, or of earlier weights
            continue
        if result is None:
            continue
        for attack, accuracy in result.accuracy.items():
            name = _score_name(evaluation.checkpoint, attack, result)
            scores[name] = min(accuracy, scores.get(name, 1))
            if note := result.attacks.get(attack, {}).get("note"):
                remarks[f"note.{name}"] = note
    return scores, remarks


def _score_name(checkpoint: str, attack: str, result: Result) -> str:
    """A name that states all conditions, such as `best/pgd-10/eps8_255-n1000`, so that it is never outdated."""
    if attack == WORST_CASE:
        attack = "worst-of_" + "_".join(sorted(set(result.accuracy) - {CLEAN, WORST_CASE}))
    elif result.attacks.get(attack, {}).get("note"):
        attack += "_see-note"
    if len(attack) > 120:
        attack = f"{attack[:110]}_{digest(attack)[:8]}"
    conditions = [f"eps{format_radius(result.eps).split()[0]}", f"n{result.images}"]
    conditions += [f"seed{result.seed}"] * (result.seed != 0) + ["miniature"] * result.miniature
    return "/".join(_safe(part.replace("/", "_")) for part in (checkpoint, attack, "-".join(conditions)))


def _safe(name: str) -> str:
    return re.sub(r"[^\w./-]", "_", name)
