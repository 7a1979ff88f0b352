import os
import shutil
import time
from pathlib import Path

import pytest
from generated import write_source

from fastat.data import identity as identifying
from fastat.data.catalog import DATASETS
from fastat.data.identity import identity
from fastat.errors import FastatError


@pytest.fixture
def source(tmp_path):
    return write_source("cifar10", tmp_path / "source", classes=2)


def test_named_data_sets_need_no_files():
    assert identity("cifar10", Path("absent")) == DATASETS["cifar10"].fingerprint
    found = {identity(name, None, partial=True) for name in DATASETS if name != "imagenet"}
    assert [len(bytes.fromhex(value)) for value in found] == [8] * 4
    with pytest.raises(FastatError, match=r"sources: \{imagenet: PATH\}"):
        identity("imagenet", None)


def test_a_stand_in_never_has_the_pinned_identity(source):
    assert identity("cifar10", source, partial=True) != identity("cifar10", source)


def test_a_copy_with_stray_files_has_the_same_identity(source, tmp_path):
    copy = shutil.copytree(source, tmp_path / "copy", copy_function=shutil.copy)
    (copy / "train/.DS_Store").write_text("x")
    (copy / "Thumbs.db").write_text("x")
    assert identity(None, copy) == identity(None, source)
    (copy / "train/class000/3.png").rename(copy / "train/class001/-.png")  # same contents in the same order
    assert identity(None, copy) != identity(None, source)


def test_an_archive_stands_for_its_bytes_alone(tmp_path):
    for name, content in {"a.zip": "x", "b.zip": "x", "c.zip": "y"}.items():
        (tmp_path / name).write_text(content)
    a, b, c = (identity(None, path) for path in sorted(tmp_path.iterdir()))
    assert a == b != c


def test_the_cache_saves_reading_but_sees_an_edit_that_keeps_size_and_mtime(source, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    first = identity(None, source, cache=cache)
    with monkeypatch.context() as patch:
        patch.delattr(identifying, "_content")
        assert identity(None, source, cache=cache) == first

    path = source / "train/class000/0.png"
    before = path.stat()
    time.sleep(0.02)  # one tick of the file system's clock
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert identity(None, source, cache=cache) == identity(None, source) != first
