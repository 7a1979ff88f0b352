"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import typer

from fastat import own_code
from fastat.cli import evaluate, exchange, listing, runs, studies
from fastat.errors import FastatError, Interrupted

app = typer.Typer(
    help="Train image classifiers that resist adversarial perturbations, and measure how well they do.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in runs.prepare, runs.train, runs.select, evaluate.evaluate, studies.report:
    app.command()(command)
app.command("import")(exchange.import_weights)
app.command()(exchange.export)
app.command("list")(listing.list_names)
for folder_command in studies.init, studies.status, studies.prune, studies.sync, studies.ui:
    app.command()(folder_command)


def _as_job() -> AbstractContextManager[None]:
    """In a job of the workflow, record the attempt for `fastat status`."""
    if not (log := os.environ.get("FASTAT_JOB_LOG")):
        return nullcontext()
    from fastat.workflow.attempts import attempt

    return attempt(Path(log))


def main() -> None:
    try:
        with _as_job(), own_code.blaming_any():
            app(prog_name="fastat")
    except (FastatError, OSError) as error:
        from fastat.progress import report_error

        report_error(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error)
        sys.exit(Interrupted.EXIT_CODE if isinstance(error, Interrupted) else 1)
