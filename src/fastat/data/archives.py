"""Downloading and unpacking archives."""

import hashlib
import http.client
import lzma
import tarfile
import urllib.request
import zipfile
import zlib
from pathlib import Path

from fastat.data.catalog import DATASETS, no_copy
from fastat.data.spool import require_room
from fastat.errors import FastatError
from fastat.progress import progress

TIMEOUT = 30  # seconds of silence from the server


def download(name: str, target: Path) -> Path:
    """Save the official archive of a data set as `target`, and check it against its checksum."""
    dataset = DATASETS[name]
    checksum = hashlib.md5(usedforsecurity=False)
    try:
        with (
            urllib.request.urlopen(str(dataset.url), timeout=TIMEOUT) as response,
            target.open("wb") as stream,
            progress(f"Downloading {dataset.title}", response.length) as advance,
        ):
            while block := response.read(1 << 18):
                stream.write(block)
                checksum.update(block)
                advance(len(block))
    except (OSError, http.client.HTTPException) as error:
        raise no_copy(name, f"cannot download {dataset.url} ({getattr(error, 'reason', error)})") from None
    if checksum.hexdigest() != dataset.md5:
        raise no_copy(name, f"the download of {dataset.url} has checksum {checksum.hexdigest()}, not {dataset.md5}")
    return target


def unpack(archive: Path, folder: Path) -> Path:
    """Unpack a tar or zip file. No member can be written outside `folder`."""
    folder.mkdir()
    try:
        with progress(f"Unpacking {archive.name}", None):
            (_untar if tarfile.is_tarfile(archive) else _unzip)(archive, folder)
    except UnicodeDecodeError:
        raise FastatError("the names in this archive are not UTF-8; unpack it, and give the folder") from None
    except tarfile.FilterError as error:
        raise FastatError(f"the member {error.tarinfo.name} is not a plain file inside the archive") from None
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        RuntimeError,
        KeyError,
    ) as error:
        raise FastatError(f"not a readable tar or zip archive ({error})") from None
    return folder


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        while member := tar.next():
            require_room(folder, member.size, f"the contents of {member.name}")
            tar.extract(member, folder, filter="data")
            tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header in memory


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:  # macOS writes UTF-8 without marking it
        require_room(folder, sum(member.file_size for member in zipped.infolist()), "the archive's files")
        zipped.extractall(folder)
