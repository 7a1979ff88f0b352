"""Commands over many runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from fastat.errors import FastatError

if TYPE_CHECKING:
    from fastat.workflow.plan import Plan

Targets = Annotated[
    list[str] | None,
    Argument(help="Studies, all_tables or all_figures. By default, those under `run:` and all that have begun."),
]
Miniature = Annotated[bool, Option("--miniature", help="As after `snakemake --config miniature=true`.")]


def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Make a study folder, or update its workflow after an upgrade. Your files are kept."""
    from fastat.workflow.scaffold import init

    for line in init(folder):
        print(line)
    print(f"{folder} is a study folder: edit params.yaml there, and run `dvc repro`")


def report(
    files: Annotated[list[Path] | None, Argument(help="Files from `fastat evaluate --out`, or folders.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write Markdown, CSV, LaTeX and HTML.")] = None,
    compare: Annotated[
        str | None, Option(metavar="ROW", help="Test each row against this one, image by image.")
    ] = None,
    studies: Annotated[list[str] | None, Option("--study", hidden=True)] = None,
    headlines: Annotated[bool, Option(hidden=True)] = False,
) -> None:
    """Make a table from result files."""
    if studies:
        from fastat.workflow.outputs import report_studies

        report_studies(studies, headlines=headlines)
    elif files:
        from fastat.reporting.files_report import report_files

        report_files(files, out, compare)
    else:
        raise FastatError("name at least one result file or folder")


def status(targets: Targets = None, miniature: Miniature = False) -> None:
    """Show what is done, running, failed and left."""
    from fastat.workflow.status import status_lines

    for line in status_lines(*_planned(targets, miniature)):
        print(line)


def prune(yes: Annotated[bool, Option("--yes", help="Delete without asking.")] = False) -> None:
    """List the runs that no study uses, and offer to delete them."""
    from fastat.workflow import prune

    sizes = {run: prune.size(run) for run in prune.unreferenced()}
    for run, size in sizes.items():
        print(f"{size / 1e6:10,.1f} MB  {run}")
    if not sizes:
        print("Every run belongs to a study.")
    elif yes or confirm(f"Delete these runs ({sum(sizes.values()) / 1e6:,.1f} MB)?"):
        for run in sizes:
            prune.remove(run)
        print("Deleted. DVC's cache keeps those that it has recorded; `dvc gc` frees it.")


def sync(
    targets: Targets = None, miniature: Miniature = False, follow: Annotated[bool, Option(hidden=True)] = False
) -> None:
    """Mirror the results into MLflow."""
    if follow:
        from fastat.workflow import outputs

        outputs.follow(targets or [])
    else:
        print(f"Runs updated: {_mirror(*_planned(targets, miniature))}")


def ui(targets: Targets = None, miniature: Miniature = False, port: Annotated[int, Option(metavar="N")] = 5000) -> None:
    """Mirror the results into MLflow, and serve its UI."""
    from fastat.reporting.ui import serve

    plan, studies = _planned(targets, miniature)
    serve(port, lambda: _mirror(plan, studies))


def _planned(targets: list[str] | None, miniature: bool) -> "tuple[Plan, list[str]]":
    from fastat.workflow.plan import Plan
    from fastat.workflow.studies import Experiment

    plan = Plan(Experiment({"miniature": True} if miniature else {}))
    return plan, plan.experiment.named(targets or [*plan.experiment.chosen, *plan.begun()])


def _mirror(plan: "Plan", studies: list[str]) -> int:
    from fastat.reporting.mirror import mirror

    return mirror([plan.study(name) for name in studies])
