"""The files of a prepared folder."""

import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastat.data.listing import entries
from fastat.data.spool import Array, blocks
from fastat.errors import FastatError, known
from fastat.files import atomic, remove_partial
from fastat.formats.dataset import DATASET_FILE, SPLIT_FILES, DatasetRecord

Arrays = Mapping[str, Array]

FILES = {DATASET_FILE, *SPLIT_FILES.values()}


def read_record(folder: str | Path) -> DatasetRecord:
    path = Path(folder) / DATASET_FILE
    if not path.is_file():
        raise FastatError(
            f"{folder} is not a prepared data set, as it has no {DATASET_FILE}; "
            "make one with `fastat prepare SOURCE --out DIR`"
        )
    return DatasetRecord.read(path)


def read_arrays(folder: Path, split: str) -> dict[str, NDArray[Any]]:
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
    """Replace the folder's data set, once the new arrays are whole. The record is there only while they match it."""
    remove_partial(folder)
    with ExitStack() as replacing:
        for split, arrays in splits.items():
            _write_npz(replacing.enter_context(atomic(folder / SPLIT_FILES[split])), arrays)
        (folder / DATASET_FILE).unlink(missing_ok=True)
    record.write(folder / DATASET_FILE)


def _write_npz(path: Path, arrays: Arrays) -> None:
    """What `np.savez` writes, a block at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(member, header)
                for block in blocks(array):
                    member.write(block.tobytes())
