"""The files of a prepared folder."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastat.data.listing import entries
from fastat.errors import FastatError, known
from fastat.files import atomic, remove_partial
from fastat.formats.dataset import DATASET_FILE, SPLIT_FILES, DatasetRecord

Arrays = Mapping[str, NDArray[Any]]

FILES = {DATASET_FILE, *SPLIT_FILES.values()}


def read_record(folder: str | Path) -> DatasetRecord:
    path = Path(folder) / DATASET_FILE
    if not path.is_file():
        raise FastatError(
            f"{folder} is not a prepared data set, as it has no {DATASET_FILE}; "
            "make one with `fastat prepare SOURCE --out DIR`"
        )
    return DatasetRecord.read(path)


def read_arrays(folder: Path, split: str) -> Arrays:
    path = folder / SPLIT_FILES[known("split", split, SPLIT_FILES)]
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            return dict(arrays)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile):
        raise FastatError(f"{path} is missing or damaged; delete {folder} and prepare it again") from None


def occupant(folder: Path) -> DatasetRecord | None:
    """The whole data set that `folder` holds, if any. A folder that holds something else is refused."""
    if folder.is_file():
        raise FastatError(f"{folder} is a file; prepared data needs a folder")
    names = {entry.name for entry in entries(folder)} if folder.exists() else set()
    if DATASET_FILE in names:
        record = read_record(folder)
        return record if names >= FILES else None
    if foreign := names - FILES:
        raise FastatError(f"{folder} holds {min(foreign)} and is not prepared data; choose a new or empty folder")
    return None


def write(folder: Path, record: DatasetRecord, splits: Mapping[str, Arrays]) -> None:
    """Replace the folder's data set. The record is there only while the arrays match it."""
    (folder / DATASET_FILE).unlink(missing_ok=True)
    remove_partial(folder)
    for split, arrays in splits.items():
        with atomic(folder / SPLIT_FILES[split]) as temporary, temporary.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **arrays)
    record.write(folder / DATASET_FILE)
