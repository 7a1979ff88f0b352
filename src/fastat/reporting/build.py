"""The report of a workflow run: a folder for each study, and one page over all of them."""

import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from fastat.errors import FastatError
from fastat.files import digest, write_text
from fastat.formats.study import Manifest
from fastat.reporting.exports import CURVES_HEADER, curves_csv, table_csv
from fastat.reporting.headlines import write_headlines
from fastat.reporting.latex import latex
from fastat.reporting.runs import content_digest, input_files
from fastat.reporting.study import Study
from fastat.reporting.table import Table, tabulate
from fastat.reporting.text import markdown, print_table, say

STUDY_FILE = "study.json"
CURVES_FILE = "curves.csv"
REPORT_FILE = "report.html"
_STAMP_FILE = ".stamp"


def build_report(
    manifests: Sequence[Manifest], out: Path, *, show: Collection[str] | None = None, metrics: Path | None = None
) -> None:
    """Bring `out` up to date. The studies in `show` are printed, and make up `metrics` and the joint curves."""
    studies = [Study.load(manifest) for manifest in manifests]
    shown = [study for study in studies if show is None or study.manifest.name in show]
    out.mkdir(parents=True, exist_ok=True)
    source = content_digest(sorted(p for p in Path(__file__).parent.rglob("*") if p.suffix in (".py", ".csv", ".html")))
    stamps = [_update_study(study, out / study.manifest.name, source) for study in studies]
    _update_page(studies, out, stamps)

    curves = [(out / study.manifest.name / CURVES_FILE).read_text("utf-8") for study in shown]
    write_text(out / CURVES_FILE, CURVES_HEADER + "".join(text.removeprefix(CURVES_HEADER) for text in curves))
    if metrics:
        write_headlines(shown, metrics)
    for study in shown:
        if study.manifest.table and study.groups:
            print_table(tabulate(study))
    for study in shown:
        if study.manifest.left_out:
            say(f"Left out {study.manifest.name}: {study.manifest.left_out}")


def write_tables(study: Study, table: Table, folder: Path) -> None:
    write_text(folder / "table.md", markdown(table))
    write_text(folder / "table.csv", table_csv(study, table))
    write_text(folder / "table.tex", latex(table))


def _update_study(study: Study, folder: Path, source: str) -> str:
    """Replace the study's folder unless it is current, and return its stamp."""
    manifest = study.manifest
    files = [path for row in manifest.rows for seed in row.seeds for path in input_files(seed, Path(seed.folder))]
    inputs = [manifest.model_dump(), content_digest(files), source]
    if folder.exists() and not (folder / STUDY_FILE).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise FastatError(f"{folder} was not made by a fastat report; move it away, or rename the study")
    stamp = _stamp(inputs, folder)
    if stamp == _stored_stamp(folder):
        return stamp

    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
        fresh = Path(temporary) / "new"
        manifest.write(fresh / STUDY_FILE)
        write_text(fresh / CURVES_FILE, curves_csv(study))
        if manifest.table and study.groups:
            write_tables(study, tabulate(study), fresh)
        if manifest.figures and study.groups:
            from fastat.reporting.figures import write_figures  # importing matplotlib takes a second

            write_figures(study, fresh)
        stamp = _stamp(inputs, fresh)
        write_text(fresh / _STAMP_FILE, stamp)
        if folder.exists():
            shutil.move(folder, Path(temporary) / "old")
        fresh.rename(folder)
    return stamp


def _update_page(studies: Sequence[Study], out: Path, stamps: Sequence[str]) -> None:
    page = out / REPORT_FILE
    if digest([stamps, content_digest([page])]) != _stored_stamp(out):
        from fastat.reporting.page import render_page

        write_text(page, render_page(studies, out))
        write_text(out / _STAMP_FILE, digest([stamps, content_digest([page])]))


def _stamp(inputs: object, folder: Path) -> str:
    """A hash of what a folder is made from and of what it holds, so that a lost or edited file is made again."""
    files = sorted(folder.glob("[!.]*"))
    return digest([inputs, [path.name for path in files], content_digest(files)])


def _stored_stamp(folder: Path) -> str | None:
    path = folder / _STAMP_FILE
    return path.read_text() if path.is_file() else None
