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
            if tarfile.is_tarfile(archive):
                with tarfile.open(archive) as tar:
                    tar.extractall(folder, filter="data")
            else:
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(folder)
    except tarfile.FilterError as error:
        raise FastatError(f"the member {error.tarinfo.name} is not a plain file inside the archive") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise FastatError(f"not a readable tar or zip archive ({error})") from None
    return folder
