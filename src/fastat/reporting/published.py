"""The papers' figures, and the conditions under which they may stand beside ours."""

import csv
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from fastat.formats.study import Published
from fastat.formats.weights import USUAL_WIDTH
from fastat.reporting.study import Group, Study
from fastat.values import format_radius

PAPERS = {"jia2022": "Jia et al. 2022", "li2020": "Li et al. 2020"}
TIME = "train_seconds"
UNSTATED = "not stated"
_SECONDS = {"time_min": 60, "time_hours": 3600}


@dataclass(frozen=True)
class Value:
    """A figure as printed: an accuracy in percent, or TIME."""

    checkpoint: str
    metric: str
    mean: float
    std: float | None
    note: str


def citation(source: Published) -> str:
    return f"{PAPERS[source.paper]}, {'poster' if source.table == 'poster_wrn' else f'Table {source.table}'}"


def lookup(study: Study, group: Group, eps: float) -> list[Value] | str:
    """The paper's figures for a row at one radius, or the reason why they do not apply."""
    source, record = study.manifest.published, group.record
    assert source is not None
    settings = record.settings
    if study.miniature:
        return "these results are miniature"
    if record.data.partial or settings.get("train_limit") or any(result.data.partial for result in group.results):
        return "only a part of the data set was used"
    if any(result.data.fingerprint != record.data.fingerprint for result in group.results):
        return "the test images come from another data set than the training images"
    if settings.get("width", USUAL_WIDTH) != USUAL_WIDTH:
        return f"the backbone has width {settings['width']}, not {USUAL_WIDTH}"
    if (source.paper, record.backbone) == ("jia2022", "preact-resnet18") and settings["preact"] != "jia":
        return f"the backbone is the '{settings['preact']}' variant, not the paper's"
    if settings["eps"] != eps:
        return "training and evaluation use different radii"

    rows = [row for row in _rows() if (row["paper"], row["table"]) == (source.paper, source.table)]
    for column, ours in (("method", group.published), ("dataset", record.data.name), ("backbone", record.backbone)):
        rows = [row for row in rows if row[column] == ours]
        if not rows:
            return f"the paper's table has no such row with {column} {ours}"
    rows = [row for row in rows if not row["epsilon"] or int(row["epsilon"]) / 255 == eps]
    if not any(row["epsilon"] for row in rows):
        return f"the paper's table has no such row at radius {format_radius(eps)}"

    schedule = _schedule(source.paper, record.data.name, rows[0]["method"])
    if differing := [key for key, value in schedule.items() if not _same(settings.get(key), value)]:
        return f"the schedule differs from the paper's in {', '.join(differing)}"
    return [_value(row) for row in rows]


def _schedule(paper: str, data: str, method: str) -> dict[str, Any]:
    """The settings that the paper states for a row. Jia gives no batch size for ImageNet."""
    step = {"schedule": "step", "lr": 0.1}
    if paper == "jia2022" and data == "imagenet":
        return step | {"epochs": 90, "drops": [30 / 90, 60 / 90]}
    if paper == "jia2022":
        return step | {"epochs": 110, "drops": [100 / 110, 105 / 110], "batch_size": 128}
    if method == "FastAdv":
        return {"schedule": "cyclic", "lr": 0.2, "epochs": 30, "peak": 12 / 30, "batch_size": 128}
    return step | {"epochs": 25 if method == "Free-AT" else 100, "drops": [0.5, 0.75], "batch_size": 128}


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, list):
        return len(ours or ()) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(theirs, float):
        return ours is not None and math.isclose(ours, theirs, rel_tol=1e-4)
    return ours == theirs


def _value(row: dict[str, str]) -> Value:
    metric, std = row["metric"], float(row["std"]) if row["std"] else None
    mean = float(row["value"]) * _SECONDS.get(metric, 1)
    return Value(row["checkpoint"] or UNSTATED, TIME if metric in _SECONDS else metric, mean, std, row["note"])


@cache
def _rows() -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_name("paper_tables.csv").read_text(encoding="utf-8").splitlines()))
