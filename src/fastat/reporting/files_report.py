"""A report from result files alone, without a workflow."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fastat.errors import FastatError, known
from fastat.files import digest, write_text
from fastat.formats.result import CLEAN, WORST_CASE, Result
from fastat.formats.run import RunRecord
from fastat.formats.study import Manifest
from fastat.formats.weights import IMPORTED
from fastat.reporting.build import REPORT_FILE, write_tables
from fastat.reporting.page import render_page
from fastat.reporting.runs import Run
from fastat.reporting.study import Group, Study, distinct, varying
from fastat.reporting.table import tabulate
from fastat.reporting.text import print_table

_SHOWN_BY_TABLE = {"seed", "width", "eps", "epochs", "miniature"}


def report_files(paths: Sequence[Path], out: Path | None, compare: str | None = None) -> None:
    """Print the table of result files, or of those under a folder. With `out`, write it there in every format."""
    study = _study([found for path in paths for found in _read(path)])
    if compare:
        study.manifest.compare = known("row", compare, [group.label for group in study.groups])
    table = tabulate(study)
    if out:
        write_tables(study, table, out)
        write_text(out / REPORT_FILE, render_page([study], out))
    print_table(table)


def _read(path: Path) -> Iterator[tuple[Path, Result]]:
    if not path.exists():
        raise FastatError(f"{path} does not exist")
    files = [file for file in sorted(path.rglob("*.json")) if _is_result(file)] if path.is_dir() else [path]
    if not files:
        raise FastatError(f"{path} holds no result file; `fastat evaluate --out FILE.json` writes one")
    for file in files:
        yield file, Result.read(file)


def _is_result(path: Path) -> bool:
    """Tells results from a folder's other JSON files. A damaged result still counts, so that it is refused."""
    return path.is_file() and re.search(rb'"accuracy":\s*\{\s*"', path.read_bytes()) is not None


def _study(found: Sequence[tuple[Path, Result]]) -> Study:
    if not found:
        raise FastatError("no result file was given")
    rows: dict[str, tuple[dict[str, Any], dict[int, Run]]] = {}
    for path, result in found:
        record, checkpoint = result.weights.run, result.weights.checkpoint
        if record is None or checkpoint is None:
            raise FastatError(f"{path} is of weights without a run record; evaluate those that `fastat select` writes")
        facts, key = _facts(record, result), (checkpoint.name, result.eps)
        # Two trainings with one seed are not two seeds: the second starts a row of its own.
        for repeat in range(len(found)):
            runs = rows.setdefault(digest([facts, repeat]), (facts, {}))[1]
            run = runs.setdefault(record.settings["seed"], Run(record, path.parent))
            if (run.record.id, run.record.started, run.record.step) == (record.id, record.started, record.step):
                break
        earlier = run.results.get(key) or result
        run.results[key] = min(earlier, result, key=lambda candidate: candidate.accuracy[WORST_CASE])

    seeds = [[runs[seed] for seed in sorted(runs)] for _, runs in rows.values()]
    records = [runs[0].record for runs in seeds]
    changes = [{key: value for key, value in one.changes.items() if key not in _SHOWN_BY_TABLE} for one in records]
    shared = {key: value for key, value in changes[0].items() if key not in varying(changes)}
    labels = _labels([facts for facts, _ in rows.values()], changes, shared)
    groups = [Group(label, runs) for label, runs in zip(labels, seeds, strict=True)]
    manifest = Manifest(
        name="results",
        title="Results",
        miniature=False,
        table=True,
        figures=[],
        published=None,
        attacks=list(dict.fromkeys(attack for _, result in found for attack in _attacks(result))),
        checkpoints=sorted({name for runs in seeds for run in runs for name, _ in run.results}),
        notes=[f"Changed from the recipe in every row: {_assignments(shared)}."] if shared else [],
        rows=[],
    )
    return Study(manifest, groups)


def _facts(record: RunRecord, result: Result) -> dict[str, Any]:
    """All that must be equal for two results to be seeds of one row."""
    return {key: value for key, value in record.settings.items() if key != "seed"} | {
        "method": Path(record.settings["weights"]).stem if record.method == IMPORTED else record.method,
        "backbone": record.backbone,
        "recipe": record.recipe,
        "code": record.code[:8],
        "evaluation_revision": result.revision,
        "trained_on": record.data.fingerprint[:8],
        "tested_on": result.data.fingerprint[:8],
        "images": result.images,
        "attacks": "+".join(sorted(_attacks(result))),
        "attack_seed": result.seed,
        "miniature": result.miniature,
    }


def _labels(facts: Sequence[dict[str, Any]], changes: Sequence[dict[str, Any]], shared: dict[str, Any]) -> list[str]:
    """Each row's method, its own changes to the recipe, and whatever else tells it from the method's other rows."""
    labels = []
    for own, changed in zip(facts, changes, strict=True):
        siblings = [other for other in facts if other["method"] == own["method"]]
        keys = varying(siblings)
        if "recipe" in keys:  # it stands for the many settings that follow from it
            siblings = [other for other in siblings if other["recipe"] == own["recipe"]]
            keys = ["recipe", *varying(siblings)]
        details = {key: value for key, value in changed.items() if key not in shared}
        details |= {key: own[key] for key in keys if key in own}
        labels.append(own["method"] + (f" ({_assignments(details)})" if details else ""))
    return distinct(labels)


def _assignments(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={f'{value:g}' if isinstance(value, float) else value}" for key, value in settings.items())


def _attacks(result: Result) -> list[str]:
    return [name for name in result.accuracy if name not in (CLEAN, WORST_CASE)]
