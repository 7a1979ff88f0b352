"""A run's record at its start, and the checks before it resumes."""

import shutil
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import torch

from fastat.config.identity import code_id
from fastat.config.spec import RunSpec
from fastat.errors import FastatError
from fastat.formats.dataset import DataRef
from fastat.formats.run import Hardware, RunRecord
from fastat.hardware import device_name, fastest_precision
from fastat.training.feed import Feed


def new_record(run_id: str, spec: RunSpec, data: DataRef, feed: Feed) -> RunRecord:
    device, wanted = feed.ranks.device, spec.settings.precision
    return RunRecord(
        id=run_id,
        code=code_id(spec),
        method=spec.method_name,
        backbone=spec.backbone,
        recipe=spec.recipe,
        settings=spec.flat(),
        changes=spec.changes,
        data=DataRef.model_validate(data.model_dump()),
        train_images=len(feed.split),
        hardware=Hardware(
            device="cuda" if device.type == "cuda" else "cpu",
            precision=fastest_precision(device) if wanted == "auto" else wanted,
            ranks=feed.ranks.count,
            names=[device_name(device)],
        ),
        version=version("fastat"),
        torch_version=str(torch.__version__),
        commit=_commit(),
        started=time.time(),
        steps_per_epoch=len(feed.sizes),
        total_steps=len(feed.sizes) * spec.settings.epochs,
    )


def _commit() -> str | None:
    if shutil.which("git") is None:
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def require_same_run(old: RunRecord, new: RunRecord, folder: Path) -> None:
    if old.id == new.id:
        return
    before, now = (
        {"method": r.method, "backbone": r.backbone, "data": r.data.identity} | r.settings for r in (old, new)
    )
    changed = [f"{key} {before[key]}, not {now[key]}" for key in now if key in before and before[key] != now[key]]
    reason = "; ".join(changed[:3]) or "made by other code, or from other initial weights"
    raise FastatError(f"{folder} holds another run ({reason}); choose another folder, or delete that one")


def require_same_hardware(old: RunRecord, new: RunRecord, folder: Path) -> None:
    """Half a run in another precision, or with other shards, would not be the run that its record describes."""
    before, now = (f"{r.hardware.ranks} × {r.hardware.device} in {r.hardware.precision}" for r in (old, new))
    if before != now:
        raise FastatError(f"{folder} was started on {before}, and cannot resume on {now}; delete it to start afresh")
