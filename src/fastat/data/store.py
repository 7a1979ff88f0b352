"""Prepared copies of the sources that commands are given directly."""

from pathlib import Path

from filelock import FileLock

from fastat.data import storage
from fastat.data.identity import identity
from fastat.data.listing import is_prepared, lists
from fastat.data.prepare import prepare
from fastat.errors import FastatError


def prepared_folder(data: Path, store: Path, *, size: int | None = None) -> Path:
    """`data` itself if it is a prepared folder; else the prepared copy of that source, kept in the folder `store`.

    A copy lies in `store / IDENTITY`, and is made only if the source and `size` have none yet, so one store can serve
    any number of sources. Processes that ask at once, as ranks do, wait for the first. `size` is as for `prepare`,
    and a prepared folder must already have it. Nothing is printed: show `read_record(folder).summary()`.
    """
    if not data.exists():
        raise FastatError(f"{data}: no such file or folder")
    if is_prepared(data):
        _, height, width = storage.read_record(data).shape
        if size is not None and (height, width) != (size, size):
            raise FastatError(f"{data} is prepared at {width}×{height} pixels; for size {size}, give its source")
        return data
    if lists(data, store):
        raise FastatError(f"the prepared copy in {store} would lie among the images of {data}; keep it outside")
    cache = store / "digests"
    folder = store / identity(None, data, size=size, cache=cache)
    with FileLock(folder.with_suffix(".lock")):
        prepare(None, data, folder, size=size, cache=cache)
    return folder
