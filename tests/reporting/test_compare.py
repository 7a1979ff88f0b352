"""Intervals, paired tests and masking warnings in tables."""

import csv
from pathlib import Path

import pytest
from reporting.documents import manifest, row, run
from scipy.stats import binomtest

from fastat.formats.result import Result
from fastat.reporting.build import build_report
from fastat.stats import Paired, interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (1, 1), (0, 50), (17, 50), (4900, 10_000)])
def test_the_interval_is_the_exact_one(successes, trials):
    assert interval(successes, trials) == pytest.approx(tuple(binomtest(successes, trials).proportion_ci()))


def test_the_paired_test_is_the_exact_one():
    assert Paired.of([True, True, False, False, True], [False, True, True, False, False]) == (2, 1)
    assert Paired(3, 14).p == pytest.approx(binomtest(3, 17).pvalue)
    assert Paired(0, 0).p == Paired(4, 4).p == 1


def seed_with(method, survivors, seed=0, **fields):
    """A run on 100 images, of which the first `survivors` are robust."""
    made = run(method, seed, accuracy={"clean": 0.9, "pgd-10": survivors / 100}, images=100, checkpoints=["best"])
    path = Path(made.evaluations[0].file)
    outcome = {"worst-case": ("1" * survivors).ljust(100, "0")}
    changes = {"robust": outcome, "interval": {"worst-case": interval(survivors, 100)}} | fields
    Result.read(path).model_copy(update=changes).write(path)
    return made


def report(*rows):
    build_report([manifest(*rows, attacks=["pgd-10"], checkpoints=["best"], compare="Base")], Path("results"))
    with Path("results/study/table.csv").open() as stream:
        records = {record["method"]: record for record in csv.DictReader(stream) if record["metric"] == "worst-case"}
    return records, Path("results/study/table.md").read_text()


def test_rows_are_tested_against_the_chosen_one_on_the_same_images():
    records, text = report(
        row("Base", seed_with("a", 40)),
        row("Better", seed_with("b", 50), seed_with("b", 46, seed=1)),
        row("Unsteady", seed_with("c", 70), seed_with("c", 30, seed=1)),
        row("Other images", seed_with("d", 70, indices=list(range(100)))),
    )
    assert (float(records["Better"]["difference"]), float(records["Better"]["p"])) == pytest.approx((8, 2 / 2**6))
    assert float(records["Unsteady"]["p"]) == 1
    assert records["Base"]["p"] == records["Other images"]["p"] == ""
    assert "Against Base" in text and "+8.00 (p = 0.031)" in text
    assert float(records["Base"]["low"]) == pytest.approx(30.33, abs=0.01)
    assert "up to 20.3 points wide" in text


def test_a_masking_warning_reaches_the_table():
    warnings = ["Possible gradient masking, zero gradients: on 9 of 16 images."]
    records, text = report(row("Base", seed_with("a", 40)), row("Masked", seed_with("b", 80, warnings=warnings)))
    assert "zero gradients" in records["Masked"]["notes"] and "masking" not in records["Base"]["notes"]
    assert "Possible gradient masking, zero gradients." in text
