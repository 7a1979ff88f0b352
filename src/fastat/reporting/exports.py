"""What programs read: tidy CSV of tables and curves."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from fastat.formats.result import WORST_CASE
from fastat.reporting import notes
from fastat.reporting.compare import baseline_of, compare
from fastat.reporting.lines import Line
from fastat.reporting.published import TIME, citation
from fastat.reporting.study import Study
from fastat.reporting.table import Table
from fastat.reporting.text import one_line

_CURVES = ("val_clean", "val_pgd10", "attack_success", "loss", "delta_l2", "lr")
CURVES_HEADER = ",".join(["run", "epoch", *_CURVES, "study", "seed", "run_id", "miniature"]) + "\n"
_TABLE_HEADER = (
    "study,method,source,data,backbone,eps,train_eps,checkpoint,status,collapse_step,metric,unit,mean,std,seeds,"
    "images,test_size,selected_on,hardware,miniature,runs,notes,low,high,difference,p\n"
)


def table_csv(study: Study, table: Table) -> str:
    """One record for each figure of the table."""
    return _TABLE_HEADER + _csv(record for line in table.lines for record in _records(study, line, table.lines))


def _records(study: Study, line: Line, lines: Sequence[Line]) -> Iterator[list[object]]:
    group, source = line.group, study.manifest.published
    quoted = source is not None and line.kind == "published"
    collapse = line.runs[0].record.collapse if line.kind == "collapsed" else None
    result = next(iter(line.results), None)
    remarks = [*(() if quoted else notes.on_row(study, group)), *notes.on_line(study, line)]
    baseline = baseline_of(line, lines, study.manifest.compare) if study.manifest.compare else None
    for metric, stat in line.stats.items() or [("", None)]:
        intervals = [result.interval[metric] for result in line.results if metric in result.interval]
        yield [
            study.manifest.name,
            group.label,
            citation(source) if source and quoted else "fastat",
            group.setting["Data"],
            group.setting["Backbone"],
            line.eps,
            None if group.imported else group.record.settings["eps"],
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
            None if quoted or group.imported else group.record.candidates["best"].split,
            "; ".join(sorted({run.hardware for run in line.runs})),
            study.miniature,
            " ".join(run.record.id for run in line.runs),
            " ".join([*remarks, *(stat.notes if stat else ())]),
            round(100 * min(low for low, _ in intervals), 6) if intervals else None,
            round(100 * max(high for _, high in intervals), 6) if intervals else None,
            *(compare(line, baseline) if baseline and metric == WORST_CASE else (None, None)),
        ]


def curves_csv(study: Study) -> str:
    """One record for each epoch of each run. Accuracies are fractions, as in metrics.jsonl."""
    records = []
    for group, name in zip(study.groups, study.names, strict=True):
        for run in group.runs:
            label = f"{study.manifest.name}{' (miniature)' * study.miniature}: {name}"
            label += f", seed {run.seed}" * (len(group.runs) > 1)
            origin = [study.manifest.name, run.seed, run.record.id, study.miniature]
            records += [
                [label, epoch.epoch, *(getattr(epoch, key) for key in _CURVES), *origin] for epoch in run.epochs
            ]
    return CURVES_HEADER + _csv(records)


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
