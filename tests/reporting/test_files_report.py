import csv
import shutil
from pathlib import Path

import pytest
from reporting.documents import ACCURACY, data, run

from fastat.errors import FastatError
from fastat.reporting.files_report import report_files


def best(seed):
    return Path(seed.evaluations[0].file)


def rows(*paths):
    report_files(paths, Path("out"))
    with Path("out/table.csv").open() as stream:
        records = [record for record in csv.DictReader(stream) if record["metric"] == "clean"]
    return [(record["method"], record["checkpoint"], record["seeds"], record["mean"]) for record in records]


def test_a_folder_gives_rows_of_seeds(capsys):
    run(seed=0), run(seed=1, accuracy=ACCURACY | {"clean": 0.7})
    run(changes={"confidence": 1.0}, checkpoints=["best", "recovered"], events=[("collapse", 300)])
    expected = [("fgsm-mep (confidence=1)", "best", "1", "80.0")]
    expected += [("fgsm-mep", name, "2", "75.0") for name in ("best", "last")]
    assert sorted(rows(Path("runs"))) == sorted(expected)
    assert "75.00 ± 7.07" in capsys.readouterr().out
    assert {path.name for path in Path("out").iterdir()} == {"table.md", "table.csv", "table.tex", "report.html"}


def test_runs_of_other_code_are_not_seeds_of_one_row():
    old, new = best(run(seed=0)), best(run(seed=1))
    new.write_text(new.read_text().replace("0123456789abcdef", "fedcba9876543210"))
    assert [(label, seeds) for label, _, seeds, _ in rows(old, new)] == [
        ("fgsm-mep (code=01234567)", "1"),
        ("fgsm-mep (code=fedcba98)", "1"),
    ]


def test_one_training_is_one_seed():
    file = best(run())
    shutil.copy(file, "copy.json")
    assert rows(file, file, Path("copy.json")) == [("fgsm-mep", "best", "1", "80.0")]
    run(started=1.8e9)
    assert [found[:3] for found in rows(Path("copy.json"), file)] == [(f"fgsm-mep #{n}", "best", "1") for n in (1, 2)]


@pytest.mark.parametrize(
    "change",
    [{"eps": 0.031}, {"radii": [0.031]}, {"images": 500}, {"dataset": data(fingerprint="f")}, {"lr": 0.2}],
)
def test_unlike_results_are_not_pooled(change):
    assert [found[2] for found in rows(best(run(seed=0)), best(run(seed=1, **change)))] == ["1", "1"]


def test_what_is_not_a_result_is_refused():
    folder = Path(run(checkpoints=[]).folder)
    for path, message in [(folder, "holds no result"), (folder / "run.json", "not a fastat"), (Path("x"), "not exist")]:
        with pytest.raises(FastatError, match=message):
            report_files([path], None)
