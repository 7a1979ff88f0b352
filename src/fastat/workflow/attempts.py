"""How a job's latest attempt stands. The job itself records that, so it holds on any executor."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from fastat.errors import Interrupted
from fastat.files import exclusive, held, write_text
from fastat.workflow import layout


def _files(log: Path) -> tuple[Path, Path]:
    """The lock that a running job holds, and the reason for which it failed, if it did."""
    stem = layout.ATTEMPTS / log.relative_to(layout.LOGS)
    return stem.with_suffix(".lock"), stem.with_suffix(".failure")


@contextmanager
def attempt(log: Path) -> Iterator[None]:
    if os.environ.get("RANK", "0") != "0":
        yield
        return
    lock, failure = _files(log)
    with exclusive(lock, f"the job of {log}"):
        write_text(failure, "it was killed, as by a time or memory limit")  # stands if it can say no more
        try:
            yield
        except BaseException as error:
            ended_well = isinstance(error, SystemExit) and error.code in (0, 130)  # 130 is Ctrl-C
            if ended_well or isinstance(error, Interrupted):
                failure.unlink()
            else:
                reason = f"exit code {error.code}" if isinstance(error, SystemExit) else str(error)
                write_text(failure, " ".join(reason.split())[:200])
            raise


def standing(log: Path) -> tuple[Literal["running", "failed", "left"], str]:
    """For a job that is not done; with the reason, if it failed."""
    lock, failure = _files(log)
    if held(lock):
        return "running", ""
    try:
        return "failed", failure.read_text("utf-8")
    except FileNotFoundError:
        return "left", ""
