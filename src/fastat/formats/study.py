"""A study expanded into files: all that a report needs to know."""

from typing import Literal

from fastat.formats.base import Document, Record

Figure = Literal[
    "robustness-time",  # accuracy under the study's last attack against training time, a point per row
    "attack-success",  # attack success rate of the training examples beside PGD-10 accuracy, per epoch
    "collapse-epochs",  # the epoch at which each seed collapsed
    "collapse-detail",  # the monitor's checks around the first collapse, and its recovery
    "curves",  # clean and PGD-10 validation accuracy per epoch, with collapses and recoveries marked
    "accuracy-radius",  # accuracy against the radius of the attack
]


class Evaluation(Record):
    checkpoint: str
    eps: float
    file: str  # a Result, or ABSENT


class Seed(Record):
    seed: int
    run: str  # the run's id
    folder: str  # once published: run.json, metrics.jsonl, checks.jsonl, selection.json and the weights
    state: str  # while training: the first three of those
    evaluations: list[Evaluation]


class Row(Record):
    label: str
    published: str | None  # its method's name in the published table
    differences: list[str]  # settings in which it departs from the published row, as "key=value"
    seeds: list[Seed]


class Published(Record):
    paper: Literal["jia2022", "li2020"]
    table: str


class Manifest(Document):
    KIND = "study manifest"

    name: str
    title: str
    miniature: bool
    table: bool
    figures: list[Figure]
    published: Published | None
    attacks: list[str]  # the table's columns after "clean"; result files may hold more
    checkpoints: list[str]
    notes: list[str]
    rows: list[Row]
    surrogates: list[Row] = []  # trained for the transfer attack; in no table
    compare: str | None = None  # the label of the row against which the others are tested
    left_out: str | None = None  # why the study was not run, and how to add it; it then has no rows


class Scaffold(Document):
    """The workflow that `fastat init` last put into a study folder."""

    KIND = "record of shipped files"

    files: dict[str, str]  # a digest of each, as shipped
