import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest
from reporting.documents import ACCURACY, manifest, row, run

from fastat.errors import FastatError
from fastat.formats.result import ABSENT
from fastat.formats.study import Manifest
from fastat.reporting.build import build_report

OUT = Path("results")


def test_an_unchanged_call_rewrites_nothing_and_imports_no_heavy_library():
    build_report([manifest(row("a", run(epochs=3)), figures=["curves"])], OUT)
    files = [OUT / "report.html", *(OUT / "study").iterdir()]
    before = [path.stat().st_mtime_ns for path in files]
    code = """
import sys, pathlib
from fastat.formats.study import Manifest
from fastat.reporting.build import build_report
build_report([Manifest.read(pathlib.Path("results/study/study.json"))], pathlib.Path("results"))
assert not {"matplotlib", "torch", "mlflow", "pandas"} & set(sys.modules)
"""
    assert "45.00" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert [path.stat().st_mtime_ns for path in files] == before


def test_a_changed_result_or_a_lost_file_is_made_again():
    study = manifest(row("a", run()))
    build_report([study], OUT)
    run(accuracy=ACCURACY | {"autoattack": 0.1234})
    build_report([study], OUT)
    for path in (OUT / "study/table.md", OUT / "report.html"):
        assert "12.34" in path.read_text()
        path.unlink()
        build_report([study], OUT)
        assert "12.34" in path.read_text()


def test_a_study_that_is_now_left_out_leaves_no_table(capsys):
    build_report([manifest(row("a", run()))], OUT)
    left_out = manifest(left_out="set data.imagenet")
    build_report([left_out], OUT)
    assert not list(OUT.glob("study/table.*"))
    assert Manifest.read(OUT / "study/study.json") == left_out
    assert "Left out study: set data.imagenet" in capsys.readouterr().out
    assert "set data.imagenet" in (OUT / "report.html").read_text()


def test_a_users_folder_is_not_replaced():
    (OUT / "study").mkdir(parents=True)
    (OUT / "study/draft.txt").write_text("mine")
    with pytest.raises(FastatError, match="not made by a fastat report"):
        build_report([manifest(row("a", run()))], OUT)
    assert (OUT / "study/draft.txt").read_text() == "mine"


@pytest.mark.parametrize("fault", ["retrained", "other run", "absent"])
def test_a_result_of_other_weights_is_refused(fault):
    seed = run()
    file = Path(seed.evaluations[0].file)
    text = {"retrained": file.read_text(), "absent": ABSENT}.get(fault)
    run(started=1.8e9)
    file.write_text(text or file.read_text().replace(seed.run, "0" * 16))
    with pytest.raises(FastatError, match="is not a result of the 'best' weights"):
        build_report([manifest(row("a", seed))], OUT)


def test_show_limits_what_is_printed_but_not_the_page(capsys):
    studies = [manifest(row("a", run(name, epochs=3)), name=name, title=f"Title {name}") for name in ("one", "two")]
    build_report(studies, OUT, show=["two"], metrics=Path("metrics"))
    assert re.findall(r"Title \w+", capsys.readouterr().out) == ["Title two"]
    assert {path.parent.name for path in Path("metrics").glob("*/*")} == {"two"}
    with (OUT / "curves.csv").open() as stream:
        curves = [(record["run"], record["epoch"], record["loss"]) for record in csv.DictReader(stream)]
    assert curves == [("two: a", str(epoch), str(2 / epoch)) for epoch in (1, 2, 3)]
    assert "Title one" in (OUT / "report.html").read_text()


def test_the_page_is_self_contained_small_and_leads_from_cells_to_runs():
    rows = [row(f"row {i}", *(run(f"m{i}", seed, epochs=3) for seed in range(5))) for i in range(40)]
    alone = run("alone")
    build_report([manifest(*rows, row("alone", alone))], OUT, show=[])
    page = (OUT / "report.html").read_text()
    assert len(page) < 600_000
    addresses = re.findall(r'(?:href|src)="([^"]*)"', page)
    assert all(address.startswith(("#", "data:image/png")) for address in addresses)
    assert {address[1:] for address in addresses if address[0] == "#"} <= set(re.findall(r'id="([^"]*)"', page))
    target = re.search(r'<a href="#([^"]*)">alone</a>', page)[1]
    section = page.partition(f'id="{target}"')[2].partition("</section>")[0]
    assert all(fact in section for fact in (alone.folder, "c0ffee1", "NVIDIA H100", "lr=0.1", "45.00"))
    assert "difference × 16" in page
