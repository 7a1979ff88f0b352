"""What a table says of its data and its weights."""

from pathlib import Path

import pytest
from reporting.documents import data, manifest, row, run

from fastat.formats.run import RunRecord
from fastat.reporting.headlines import write_headlines
from fastat.reporting.study import Study
from fastat.reporting.table import tabulate


def table_of(*rows):
    return tabulate(Study.load(manifest(*rows)))


@pytest.mark.parametrize(
    ("fact", "note"),
    [
        ({"held_out": True}, "The source of cifar10 has no test split; fastat held out 10000 images."),
        ({"repeated": 7}, "7 test images of cifar10 are in its training split too."),
        ({"resized": True}, "The images of cifar10 were cropped and scaled to 32×32 pixels."),
    ],
    ids=["held out", "repeated", "resized"],
)
def test_what_is_unusual_in_the_data_is_said_once(fact, note):
    plain = table_of(row("A", run("a"))).notes
    notes = table_of(*(row(name, run(name, dataset=data(**fact))) for name in "bc")).notes
    assert [one for one in notes if one not in plain] == [note]


def averaged(seed, *names):
    path = Path(seed.folder, "run.json")
    record = RunRecord.read(path)
    for name in names:
        record.candidates[name].averaged = True
    record.write(path)
    return seed


def test_averaged_weights_are_marked_by_checkpoint_and_seed():
    both = row("Both", averaged(run("a", 0), "last"), averaged(run("a", 1), "best", "last"))
    table = table_of(both, row("Plain", run("b")))
    marks = [cells[table.keys - 1].marks for cells in table.rows]
    assert [table.footnotes.get(mark) for mark in marks] == [
        "Averaged weights, in seed 1.",
        "Averaged weights.",
        None,
        None,
    ]


def test_an_imported_rows_headline_names_its_radius():
    study = Study.load(manifest(row("Theirs", run("imported", checkpoints=["best"]))))
    (theirs,) = study.runs
    theirs.results = {("imported", eps): result for (_, eps), result in theirs.results.items()}
    write_headlines([study], Path("metrics"))
    assert [path.name for path in Path("metrics/study").iterdir()] == ["Theirs.imported.at_8_255.json"]
