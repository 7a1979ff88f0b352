"""`dvc exp run` deletes whatever in runs/ DVC has not recorded. All of it can be put back from state/."""

from pathlib import Path

from fastat.errors import FastatError, within
from fastat.files import write_bytes
from fastat.formats.run import RESULTS_FOLDER, RUN_FILE
from fastat.training.select import select
from fastat.workflow import layout
from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment


def keep_results() -> None:
    """Copy result files beside the weights that training left in state/."""
    for name in _trained():
        _copy_results(layout.RUNS / name, layout.TRAINING / name)


def restore_runs(experiment: Experiment) -> None:
    """Put back what is missing of the runs that some study refers to."""
    lacking = {name for name in _trained() if not _whole(name) or _missing(layout.TRAINING / name, layout.RUNS / name)}
    if not lacking:
        return
    plan = Plan(experiment)
    for name in sorted(lacking & {run for study in plan.begun() for run in plan.runs(study)}):
        state, published = layout.TRAINING / name, layout.RUNS / name
        if not _whole(name):
            if (published / RUN_FILE).exists() and not _same_training(state, published):
                raise FastatError(f"{published} lacks a file, and was trained elsewhere; `dvc checkout`, or delete it")
            with within(f"cannot restore {published}; delete {state} to train it again"):
                select(state, published)
        _copy_results(state, published)


def _trained() -> list[str]:
    return [folder.name for folder in layout.TRAINING.glob("*") if Path(layout.trained(folder.name)).exists()]


def _whole(name: str) -> bool:
    return all(Path(file).exists() for file in layout.published(name))


def _same_training(first: Path, second: Path) -> bool:
    """A run that DVC pulled may have the id of one that was trained here, and other weights."""
    records = first / RUN_FILE, second / RUN_FILE
    return all(record.is_file() for record in records) and records[0].read_bytes() == records[1].read_bytes()


def _missing(source: Path, target: Path) -> list[Path]:
    results = (path.relative_to(source) for path in source.glob(f"{RESULTS_FOLDER}/*.json"))
    return [path for path in results if not (target / path).exists()]


def _copy_results(source: Path, target: Path) -> None:
    for path in _missing(source, target) if _same_training(source, target) else ():
        write_bytes(target / path, (source / path).read_bytes())
