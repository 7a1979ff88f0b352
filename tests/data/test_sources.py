"""The official layouts, archives and downloads."""

import dataclasses
import functools
import hashlib
import http.server
import os
import pickle
import shutil
import struct
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from generated import save, write_source
from PIL import Image

from fastat.data.catalog import DATASETS
from fastat.data.prepare import prepare
from fastat.data.prepared import load_split
from fastat.errors import FastatError

NAMES = ["pear", "apple", "fig"]  # not sorted
LABELS = [2, 0, 1, 1, 0, 2]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), np.uint8)


def python2_pickle(values):
    """A dict of lists and uint8 matrices, in the opcodes that Python 2 and its NumPy wrote."""

    def item(value):
        if isinstance(value, int):
            return b"J" + struct.pack("<i", value)
        if isinstance(value, list):
            return b"](" + b"".join(map(item, value)) + b"e"
        if isinstance(value, np.ndarray):
            empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
            dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN" + item(-1) * 2 + b"K\x00tb"
            shape = b"".join(map(item, value.shape)) + b"\x86"
            return empty + b"(K\x01" + shape + dtype + b"\x89" + item(value.tobytes()) + b"tb"
        raw = value.encode() if isinstance(value, str) else value
        return b"T" + struct.pack("<i", len(raw)) + raw

    return b"\x80\x02}(" + b"".join(item(key) + item(value) for key, value in values.items()) + b"u."


def write_official(folder, *, fine, binary):
    """Four training and three test images as CIFAR-10, or with `fine` as CIFAR-100."""
    folder.mkdir(parents=True)
    prefix = "fine_" if fine else ""
    if binary:
        (folder / ("fine_label_names.txt" if fine else "batches.meta.txt")).write_text("\n".join(NAMES) + "\n\n")
    else:
        (folder / ("meta" if fine else "batches.meta")).write_bytes(python2_pickle({f"{prefix}label_names": NAMES}))
    parts = {"data_batch_1": (0, 2), "data_batch_2": (2, 4), "test_batch": (3, 6)}
    for name, (start, stop) in ({"train": (0, 4), "test": (3, 6)} if fine else parts).items():
        rows, labels = PIXELS[start:stop].reshape(-1, 3072), LABELS[start:stop]
        if binary:
            header = [[19, label] if fine else [label] for label in labels]
            np.hstack([np.array(header, np.uint8), rows]).tofile(folder / f"{name}.bin")
        else:
            (folder / name).write_bytes(python2_pickle({"data": rows, f"{prefix}labels": labels}))
    return folder


def pack(folder, kind="gztar"):
    return Path(shutil.make_archive(str(folder), kind, folder.parent, folder.name))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("fine", [False, True])
def test_official_cifar_equals_its_class_folders(tmp_path, fine, binary, packed):
    for split, rows in {"train": range(4), "test": range(3, 6)}.items():
        for row in rows:
            image = Image.fromarray(PIXELS[row].transpose(1, 2, 0))
            save(image, tmp_path / f"folders/{split}/{NAMES[LABELS[row]]}/{row}.png")
    expected = prepare(None, tmp_path / "folders", tmp_path / "a")
    official = write_official(tmp_path / "cifar", fine=fine, binary=binary)
    record = prepare(None, pack(official) if packed else official, tmp_path / "b")
    assert (record.fingerprint, record.classes) == (expected.fingerprint, ["apple", "fig", "pear"])


@pytest.mark.parametrize("binary", [False, True])
def test_a_truncated_cifar_file_is_named(tmp_path, binary):
    source = write_official(tmp_path / "cifar", fine=False, binary=binary)
    os.truncate(next(source.glob("data_batch_2*")), 4000)
    with pytest.raises(FastatError, match=r"data_batch_2\S* is not a readable CIFAR file"):
        prepare(None, source, tmp_path / "out")


def test_a_pickle_cannot_run_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    source = write_official(tmp_path / "cifar", fine=False, binary=False)
    (source / "test_batch").write_bytes(pickle.dumps(Call()))
    with pytest.raises(FastatError, match=r"would run \w+\.mkdir"):
        prepare(None, source, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_archives_cannot_write_outside_their_folder(tmp_path):
    outside = "../" * 20 + str(tmp_path / "escaped")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo(outside))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr(outside, "")
    for name in "a.tar", "a.zip":
        with pytest.raises(FastatError, match=name):
            prepare(None, tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "escaped").exists()


def test_a_link_cannot_lead_out_of_an_archive(tmp_path):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("link/escaped"))
    with pytest.raises(FastatError, match="the member link is not a plain file"):
        prepare(None, tmp_path / "a.tar", tmp_path / "out")
    assert not (tmp_path / "escaped").exists()


def test_an_archive_larger_than_the_disk_is_refused_unread(tmp_path):
    member = tarfile.TarInfo("huge.png")
    member.size = 1 << 60
    (tmp_path / "a.tar").write_bytes(member.tobuf())
    with pytest.raises(FastatError, match=r"huge\.png need .* GB in the temporary folder"):
        prepare(None, tmp_path / "a.tar", tmp_path / "out")


def test_a_zip_from_macos_keeps_its_accents(tmp_path):
    archive = pack(write_source("cifar10", tmp_path / "source", classes=2), "zip")
    archive.write_bytes(archive.read_bytes().replace(b"class000", "e\u0301clair".encode()))  # not marked as UTF-8
    assert prepare(None, archive, tmp_path / "out").classes == ["class001", "\xe9clair"]


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
@pytest.mark.parametrize("size", [10, 9000])
def test_a_truncated_archive_is_reported(tmp_path, kind, size):
    archive = pack(write_official(tmp_path / "cifar", fine=False, binary=True), kind)
    os.truncate(archive, size)
    with pytest.raises(FastatError, match="not a readable tar or zip"):
        prepare(None, archive, tmp_path / "out")


@pytest.mark.parametrize("name", ["tiny-imagenet", None])
def test_tiny_imagenet_has_the_training_labels_in_every_layout(tmp_path, name):
    source = write_source("tiny-imagenet", tmp_path / "tiny", classes=3)
    save(Image.new("L", (64, 64)), source / "train/n00000000/images/grey.JPEG")
    (source / "train/n00000000/n00000000_boxes.txt").write_text("grey.JPEG\t0\t0\t63\t63\n")
    record = prepare(name, source, tmp_path / "original", partial=True)
    (train, train_labels), (test, test_labels) = (load_split(tmp_path / "original", s) for s in ("train", "test"))
    distances = (test.float().mean((2, 3))[:, None] - train.float().mean((2, 3))).norm(dim=2)
    assert train_labels[distances.argmin(1)].tolist() == test_labels.tolist() == [0, 0, 1, 1, 2, 2]

    assert prepare(name, pack(source, "zip"), tmp_path / "zipped", partial=True).fingerprint == record.fingerprint
    for line in (source / "val/val_annotations.txt").read_text().splitlines():
        file, wnid = line.split()[:2]
        (source / "val" / wnid).mkdir(exist_ok=True)
        (source / "val/images" / file).rename(source / "val" / wnid / file)
    assert prepare(name, source, tmp_path / "sorted", partial=True).fingerprint == record.fingerprint
    (source / "val/val_annotations.txt").unlink()
    (source / "val/images").rmdir()
    assert prepare(name, source, tmp_path / "tidied", partial=True).fingerprint == record.fingerprint


def test_an_unannotated_validation_image_is_an_error(tmp_path):
    source = write_source("tiny-imagenet", tmp_path / "tiny", classes=3)
    save(Image.new("RGB", (64, 64)), source / "val/images/val_99.JPEG")
    with pytest.raises(FastatError, match=r"val_99\.JPEG has no line in val_annotations"):
        prepare("tiny-imagenet", source, tmp_path / "out", partial=True)
    (source / "val/val_annotations.txt").unlink()
    with pytest.raises(FastatError, match="val/images has no labels"):
        prepare("tiny-imagenet", source, tmp_path / "out", partial=True)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The archive that a loopback server offers as a three-class CIFAR-100."""
    archive = pack(write_official(tmp_path / "site/cifar", fine=True, binary=False))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        small = dataclasses.replace(
            DATASETS["cifar100"],
            classes=3,
            sizes={"train": 4, "test": 3},
            url=f"http://127.0.0.1:{server.server_port}/{archive.name}",
            md5=hashlib.md5(archive.read_bytes()).hexdigest(),
        )
        monkeypatch.setitem(DATASETS, "cifar100", small)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def test_a_download_is_prepared_once(served, tmp_path):
    record = prepare("cifar100", None, tmp_path / "out")
    assert (record.name, record.partial, record.source) == ("cifar100", False, None)
    served.unlink()
    assert prepare("cifar100", None, tmp_path / "out") == record


@pytest.mark.parametrize(("spoil", "reason"), [(os.unlink, "not found"), (lambda p: os.truncate(p, 99), "checksum")])
def test_a_failed_download_says_how_to_supply_a_copy(served, tmp_path, spoil, reason):
    spoil(served)
    with pytest.raises(FastatError, match=reason + r".*sources: \{cifar100: PATH\}.*--from PATH"):
        prepare("cifar100", None, tmp_path / "out")
