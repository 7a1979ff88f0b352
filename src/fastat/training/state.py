"""The file from which a run resumes."""

import errno
import pickle
from pathlib import Path
from typing import Any

import torch

from fastat.errors import FastatError
from fastat.files import atomic

STATE_FILE = "resume.pt"
FORMAT = 2


def save_state(folder: Path, state: dict[str, Any]) -> None:
    try:
        with atomic(folder / STATE_FILE) as temporary, temporary.open("wb") as stream:
            torch.save({"format": FORMAT} | state, stream)
    except (OSError, RuntimeError) as error:  # torch wraps a failed write in a RuntimeError
        cause = error.__context__ or error
        raise FastatError(f"cannot save {folder / STATE_FILE}: {cause}; the last good state is kept") from None


def load_state(folder: Path) -> dict[str, Any] | None:
    path = folder / STATE_FILE
    if not path.exists():
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # which a seek in a truncated file gives
            raise
        raise FastatError(f"{path} is damaged; delete it to train this run from its start") from None
    if state["format"] < FORMAT:
        raise FastatError(f"{path} is of another run, made by an older fastat; delete it to train this one")
    if state["format"] > FORMAT:
        raise FastatError(f"{path} has format version {state['format']}, which needs a newer fastat")
    return state
