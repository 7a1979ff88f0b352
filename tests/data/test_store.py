from concurrent.futures import ThreadPoolExecutor

import pytest
from generated import write_classes

from fastat.data import sources
from fastat.data.prepare import prepare
from fastat.data.storage import read_record
from fastat.data.store import prepared_folder
from fastat.errors import FastatError


@pytest.fixture
def source(tmp_path):
    return write_classes(tmp_path / "source", {"a": 5, "b": 5})


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def test_a_source_is_prepared_once_until_it_or_the_size_changes(source, store, monkeypatch):
    (source / "dataset.json").write_text("{}")  # the user's own
    calls, read = [], sources.read
    monkeypatch.setattr(sources, "read", lambda *arguments: calls.append(1) or read(*arguments))
    with ThreadPoolExecutor(3) as ranks:
        (first,) = set(ranks.map(lambda _: prepared_folder(source, store), range(3)))
    assert len(calls) == 1
    assert read_record(prepared_folder(source, store, size=4)).shape == (3, 4, 4)
    (source / "a/0.png").unlink()
    assert [read_record(folder).sizes["train"] for folder in (first, prepared_folder(source, store))] == [8, 7]


def test_a_prepared_folder_is_used_as_it_is(source, store, tmp_path):
    prepare(None, source, out := tmp_path / "out")
    assert prepared_folder(out, store) == prepared_folder(out, store, size=8) == out
    assert not store.exists()
    with pytest.raises(FastatError, match="prepared at 8×8 pixels; for size 4"):
        prepared_folder(out, store, size=4)
    with pytest.raises(FastatError, match="prepared data already"):
        prepare(None, out, tmp_path / "again")


def test_a_copy_inside_its_source_never_becomes_a_class(source):
    with pytest.raises(FastatError, match="would lie among the images"):
        prepared_folder(source, source / "store")
    assert prepared_folder(source, source / ".store") == prepared_folder(source, source / ".store")
    prepare(None, source, source / "prepared")
    assert prepare(None, source, source / "prepared", size=4).classes == ["a", "b"]
