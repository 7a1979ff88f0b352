"""What a data set stands for in run ids, known before it is prepared."""

import hashlib
from pathlib import Path

from fastat.data.catalog import DATASETS, no_copy, spelled
from fastat.data.listing import is_note, walk
from fastat.data.parallel import cores, prefetch, read_ahead
from fastat.data.sizing import check_size
from fastat.errors import FastatError
from fastat.files import digest, write_text
from fastat.progress import progress

CHUNK = 128  # files per task: a small file costs less to hash than to hand to a thread


def identity(
    name: str | None, source: Path | None, *, size: int | None = None, partial: bool = False, cache: Path | None = None
) -> str:
    """16 hex digits: a pinned fingerprint, or a digest of the official checksum or of the files of `source`.

    `size` is as for `prepare`, and is part of the identity. The folder `cache` remembers the digest of a source's
    contents, so that a second call reads none of them.
    """
    name = spelled(name)
    if size is not None:
        if name is not None:
            raise FastatError(f"size is for your own data; {DATASETS[name].title} has a fixed size")
        check_size(size)
    if name is not None:
        dataset = DATASETS[name]
        if dataset.fingerprint and not (partial and source):
            return dataset.fingerprint
        if source is None:
            if dataset.needs_source:
                raise no_copy(name, f"{dataset.title} has no public download")
            return digest([name, dataset.md5])
    if source is None:
        raise FastatError("give the name of a data set, or a folder or an archive of images")
    try:
        return digest([name, _manifest(source, cache), *([size] if size else [])])  # all that decides the content
    except OSError as error:
        raise FastatError(f"cannot read {error.filename or source}: {error.strerror}") from None


def _manifest(source: Path, cache: Path | None) -> str:
    found = walk(source) if source.is_dir() else iter([""])  # an archive's own name is no part of its content
    names = [name for name in found if not is_note(name)]
    memo = cache / _listing(source, names) if cache else None
    if memo and memo.exists():
        return memo.read_text()
    chunks = ([source / name for name in names[start : start + CHUNK]] for start in range(0, len(names), CHUNK))
    contents: list[str] = []
    with progress(f"Hashing {source.name}", len(names)) as advance:
        for done in prefetch(_contents, chunks, 2 * cores()):
            contents += done
            advance(len(done))
    manifest = digest([names, contents])
    if memo:
        write_text(memo, manifest)
    return manifest


def _listing(source: Path, names: list[str]) -> str:
    """A digest that changes with any file. The change time catches an edit that restores the modification time."""
    stats = ((source / name).stat() for name in names)
    return digest([str(source.resolve()), names, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]])


def _contents(paths: list[Path]) -> list[str]:
    read_ahead(paths)
    return [_content(path) for path in paths]


def _content(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
