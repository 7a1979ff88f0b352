"""Publish a finished run's checkpoints."""

from pathlib import Path

from safetensors.numpy import load_file, save

from fastat.errors import FastatError
from fastat.files import write_bytes
from fastat.formats.result import Result
from fastat.formats.run import (
    CHECKS_FILE,
    METRICS_FILE,
    RESULTS_FOLDER,
    RUN_FILE,
    SELECTION_FILE,
    Checkpoint,
    RunRecord,
    Selection,
    candidate_path,
)
from fastat.formats.weights import WeightsHeader


def select(folder: Path, out: Path | None = None) -> Selection:
    """Write best, last and any recovered weights, each with its epoch, split and score, into `out` or `folder`."""
    out = out or folder
    if not (folder / RUN_FILE).is_file():
        raise FastatError(f"{folder} is not a run: it has no {RUN_FILE}")
    run = RunRecord.read(folder / RUN_FILE)
    if not run.finished:
        raise FastatError(f"{folder} is at step {run.step} of {run.total_steps}; train it to its end first")
    _withdraw(out, run)
    checkpoints = {}
    for name, candidate in run.candidates.items():
        source = candidate_path(folder, name)
        header = WeightsHeader.read(source)
        checkpoints[name] = Checkpoint(name=name, digest=header.digest, **candidate.model_dump())
        described = header.model_copy(update={"run": run, "checkpoint": checkpoints[name]})
        write_bytes(out / source.name, save(load_file(source), described.metadata()))
    for name in METRICS_FILE, CHECKS_FILE, RUN_FILE:
        write_bytes(out / name, (folder / name).read_bytes())
    selection = Selection(run=run.id, checkpoints=checkpoints)
    selection.write(out / SELECTION_FILE)
    return selection


def _withdraw(out: Path, run: RunRecord) -> None:
    """Remove what an earlier training of `run` left in `out`: GPUs do not repeat a run exactly."""
    if (out / RUN_FILE).exists() and RunRecord.read(out / RUN_FILE).id != run.id:
        raise FastatError(f"{out} holds another run; choose another folder")
    if "recovered" not in run.candidates:
        (out / "recovered.safetensors").unlink(missing_ok=True)
    for path in (out / RESULTS_FOLDER).glob("*.json"):
        result = Result.read_if_present(path)
        evaluated = result and result.weights.run
        stale = evaluated.started != run.started if evaluated else "recovered" in run.candidates
        if stale:
            path.unlink()
