"""Atomic writes, locks and digests."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fastat.errors import FastatError

SOURCE_STORE = Path(".fastat")  # where commands keep the prepared copies of sources that they are given directly


def typed_path(text: str) -> Path:
    """With `~` expanded. A slip such as `~photos` stays as it is, to be reported as missing."""
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path.expanduser would raise


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary
        with temporary.open("r+b") as stream:
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def remove_partial(folder: Path) -> None:
    """Delete what killed writers left behind. Call it only while holding the folder's lock."""
    for path in folder.rglob(".*.partial"):
        path.unlink()


@contextmanager
def exclusive(lock: Path, what: str) -> Iterator[None]:
    """Hold `lock`, or refuse at once. The system releases it when its holder dies."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        acquired = FileLock(lock).acquire(timeout=0.5)  # long enough for `held` to let go
    except Timeout:
        raise FastatError(f"another process is already working on {what}") from None
    with acquired:
        yield


def held(lock: Path) -> bool:
    """Whether some process is inside `exclusive` for this lock."""
    if not lock.exists():
        return False
    try:
        with FileLock(lock).acquire(blocking=False):
            return False
    except Timeout:
        return True


def digest(value: object) -> str:
    """A 64-bit hash, in hex, of anything that JSON can hold. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """An independent 63-bit seed for each distinct `parts`."""
    return int(digest(parts), 16) >> 1


def require_absent(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which a file of the user's would be overwritten. An empty file holds nothing to lose."""
    for path in map(folder.joinpath, names):
        if path.exists() and path.stat().st_size:
            raise FastatError(f"{path} would be overwritten; choose another folder")
