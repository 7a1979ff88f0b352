"""`dvc exp run` deletes whatever in runs/ DVC has not recorded. All of it can be put back from state/."""

from pathlib import Path

from fastat.files import write_bytes
from fastat.formats.run import RESULTS_FOLDER, RUN_FILE
from fastat.training.select import select
from fastat.workflow import layout


def keep_results() -> None:
    """Copy result files beside the weights that training left in state/."""
    for name in _trained():
        _copy_results(layout.RUNS / name, layout.TRAINING / name)


def restore_runs() -> None:
    for name in _trained():
        if not all(Path(file).exists() for file in layout.published(name)):
            select(layout.TRAINING / name, layout.RUNS / name)
        _copy_results(layout.TRAINING / name, layout.RUNS / name)


def _trained() -> list[str]:
    return [folder.name for folder in layout.TRAINING.glob("*") if Path(layout.trained(folder.name)).exists()]


def _copy_results(source: Path, target: Path) -> None:
    """Only within one training: a run that DVC pulled may have been trained elsewhere, to other weights."""
    missing = [
        path for path in source.glob(f"{RESULTS_FOLDER}/*.json") if not (target / path.relative_to(source)).exists()
    ]
    if (
        missing
        and (source / RUN_FILE).is_file()
        and (source / RUN_FILE).read_bytes() == (target / RUN_FILE).read_bytes()
    ):
        for path in missing:
            write_bytes(target / path.relative_to(source), path.read_bytes())
