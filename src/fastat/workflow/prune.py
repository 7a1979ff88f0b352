"""`fastat prune`: the runs that no study refers to any more."""

import shutil
from pathlib import Path

from fastat.files import exclusive, held
from fastat.formats.run import LOCK_FILE, RUN_FILE, RunRecord
from fastat.workflow import layout
from fastat.workflow.plan import Plan
from fastat.workflow.studies import Experiment


def unreferenced() -> list[str]:
    """The names of their folders. In doubt, a run is kept."""
    plan = Plan(Experiment({}))
    wanted: set[str] = set()
    unplanned: set[str] = set()
    for name, study in plan.experiment.studies.items():
        if name in plan.experiment.faults or plan.study(name).left_out:  # its ids are unknown
            unplanned |= {f"{line.trainings[0].data}-" for line in study.lines}
        else:
            wanted |= plan.runs(name)
    found = {path.parent.name: path for root in (layout.RUNS, layout.TRAINING) for path in root.glob(f"*/{RUN_FILE}")}
    return [
        run
        for run in sorted(found.keys() - wanted)
        if not run.startswith(tuple(unplanned))
        and not held(layout.TRAINING / run / LOCK_FILE)
        # Turning `miniature` on for a trial does not give up the full-size runs.
        and (not plan.miniature or RunRecord.read(found[run]).settings["miniature"])
    ]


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
