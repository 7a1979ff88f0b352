"""What programs read: tidy CSV of tables and curves, and the headline figures for `dvc metrics`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastat.formats.result import CLEAN, WORST_CASE
from fastat.reporting import notes
from fastat.reporting.lines import Line, our_lines
from fastat.reporting.published import TIME, citation
from fastat.reporting.study import Study
from fastat.reporting.table import Table
from fastat.reporting.text import one_line
from fastat.values import format_radius

_CURVES = ("val_clean", "val_pgd10", "attack_success", "loss", "delta_l2", "lr")
CURVES_HEADER = ",".join(["run", "epoch", *_CURVES, "study", "seed", "run_id", "miniature"]) + "\n"
_TABLE_HEADER = (
    "study,method,source,data,backbone,eps,train_eps,checkpoint,status,collapse_step,metric,unit,mean,std,seeds,"
    "images,test_size,selected_on,hardware,miniature,runs,notes\n"
)


def table_csv(study: Study, table: Table) -> str:
    """One record for each figure of the table."""
    return _TABLE_HEADER + _csv(record for line in table.lines for record in _records(study, line))


def _records(study: Study, line: Line) -> Iterator[list[object]]:
    group, source = line.group, study.manifest.published
    quoted = source is not None and line.kind == "published"
    collapse = line.runs[0].record.collapse if line.kind == "collapsed" else None
    result = next(iter(line.results), None)
    remarks = [*(() if quoted else notes.on_row(study, group)), *notes.on_line(study, line)]
    for metric, stat in line.stats.items() or [("", None)]:
        yield [
            study.manifest.name,
            group.label,
            citation(source) if source and quoted else "fastat",
            group.setting["Data"],
            group.setting["Backbone"],
            line.eps,
            group.record.settings["eps"],
            line.checkpoint,
            line.kind,
            collapse and collapse.step,
            metric,
            stat and ("seconds" if metric == TIME else "percent"),
            stat and round(stat.mean, 6),
            stat and stat.std and round(stat.std, 6),
            len(line.runs) or None,
            result and result.images,
            result and result.data.sizes["test"],
            None if quoted else group.record.candidates["best"].split,
            "; ".join(sorted({run.hardware for run in line.runs})),
            study.miniature,
            " ".join(run.record.id for run in line.runs),
            " ".join([*remarks, *(stat.notes if stat else ())]),
        ]


def curves_csv(study: Study) -> str:
    """One record for each epoch of each run. Accuracies are fractions, as in metrics.jsonl."""
    records = []
    for group, name in zip(study.groups, study.names, strict=True):
        for run in group.runs:
            label = f"{_key(study)}: {name}" + (f", seed {run.seed}" if len(group.runs) > 1 else "")
            origin = [study.manifest.name, run.seed, run.record.id, study.miniature]
            records += [
                [label, epoch.epoch, *(getattr(epoch, key) for key in _CURVES), *origin] for epoch in run.epochs
            ]
    return CURVES_HEADER + _csv(records)


def headline_json(studies: Sequence[Study]) -> str:
    """Clean and worst-case accuracy of each row's first checkpoint. Each key is a column, so there are few."""
    headline = {_key(study): figures for study in studies if (figures := _headline(study))}
    return json.dumps(headline, indent=1) + "\n"


def _headline(study: Study) -> dict[str, Any]:
    rows: dict[str, dict[str, float]] = {}
    for group, name in zip(study.groups, study.names, strict=True):
        for checkpoint in study.manifest.checkpoints[:1]:
            for line in our_lines(study, group, checkpoint, group.main_radius):
                if line.kind == "absent":
                    continue
                unusual = [checkpoint] * (checkpoint != "best")
                unusual += [f"at {format_radius(line.eps)}"] * (line.eps != group.record.settings["eps"])
                unusual += [f"seed {line.runs[0].seed} collapsed"] * (line.kind == "collapsed")
                key = f"{name} ({', '.join(unusual)})" if unusual else name
                figures = {metric: round(line.stats[metric].mean, 2) for metric in (CLEAN, WORST_CASE)}
                rows[key] = figures | {"images": line.results[0].images}
    if len(counts := {figures["images"] for figures in rows.values()}) != 1 or "images" in rows:
        return rows
    shared = {"images": counts.pop()}
    return shared | {key: {CLEAN: row[CLEAN], WORST_CASE: row[WORST_CASE]} for key, row in rows.items()}


def _key(study: Study) -> str:
    return study.manifest.name + (" (miniature)" if study.miniature else "")


def _csv(records: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_inert(value) for value in record] for record in records)
    return text.getvalue()


def _inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
