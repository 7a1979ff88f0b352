"""Commands over many runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fastat.errors import FastatError

if TYPE_CHECKING:
    from fastat.formats.study import Manifest

Studies = Annotated[list[str] | None, Argument(help="By default, every study with a run in this folder.")]


def report(
    files: Annotated[list[Path] | None, Argument(help="Files from `fastat evaluate --out`, or folders.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write Markdown, CSV, LaTeX and HTML.")] = None,
    studies: Annotated[list[str] | None, Option("--study", hidden=True)] = None,
    headlines: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Make a table from result files."""
    if studies:
        from fastat.workflow.outputs import report_studies

        report_studies(studies, headlines=headlines)
    elif files:
        from fastat.reporting.files_report import report_files

        report_files(files, out)
    else:
        raise FastatError("name at least one result file or folder")


def sync(studies: Studies = None, follow: Annotated[bool, Option(hidden=True)] = False) -> None:
    """Mirror the results into MLflow."""
    if follow:
        from fastat.workflow import outputs

        outputs.follow(studies or [])
    else:
        from fastat.reporting.mirror import mirror

        print(f"{mirror(_manifests(studies))} runs updated")


def ui(studies: Studies = None, port: Annotated[int, Option(metavar="N")] = 5000) -> None:
    """Mirror the results into MLflow, and serve its UI on this machine."""
    from fastat.reporting.mirror import mirror
    from fastat.reporting.ui import serve

    manifests = _manifests(studies)

    def refresh() -> None:
        mirror(manifests)

    serve(port, refresh)


def _manifests(studies: list[str] | None) -> "list[Manifest]":
    from fastat.workflow.plan import Plan
    from fastat.workflow.studies import Experiment

    return Plan(Experiment({})).begun(studies)
