"""`fastat prune`: the runs that no study refers to any more."""

import shutil
from pathlib import Path

from fastat.files import exclusive, held
from fastat.formats.run import LOCK_FILE, RUN_FILE
from fastat.workflow import layout
from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment


def unreferenced() -> list[str]:
    """The names of their folders. In doubt, a run is kept."""
    wanted: set[str] = set()
    unplanned: set[str] = set()
    # Turning `miniature` on for a trial does not give up the full-size runs.
    for plan in Plan(Experiment({})), Plan(Experiment({"miniature": False})):
        for name, study in plan.experiment.studies.items():
            manifest = plan.study(name)
            wanted |= {Path(seed.folder).name for row in manifest.rows + manifest.surrogates for seed in row.seeds}
            if manifest.left_out:  # without its data, its ids are unknown
                unplanned |= {f"{line.trainings[0].data}-" for line in study.lines}
    found = {path.parent.name for root in (layout.RUNS, layout.TRAINING) for path in root.glob(f"*/{RUN_FILE}")}
    return sorted(
        run
        for run in found - wanted
        if not run.startswith(tuple(unplanned)) and not held(layout.TRAINING / run / LOCK_FILE)
    )


def size(run: str) -> int:
    return sum(path.stat().st_size for folder in _folders(run) for path in folder.rglob("*") if path.is_file())


def remove(run: str) -> None:
    with exclusive(layout.TRAINING / run / LOCK_FILE, run):
        Path(layout.trained(run)).unlink(missing_ok=True)  # first, so that half a run is never restored
        for folder in _folders(run):
            shutil.rmtree(folder)


def _folders(run: str) -> list[Path]:
    roots = layout.RUNS, layout.OUTCOMES, layout.SHARDS, layout.TRAINING
    return [root / run for root in roots if (root / run).is_dir()]
