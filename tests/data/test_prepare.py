import dataclasses
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from generated import save, write_source
from PIL import Image

from fastat.data import sources, storage
from fastat.data.catalog import DATASETS
from fastat.data.identity import identity
from fastat.data.prepare import prepare
from fastat.data.prepared import describe_tensors, load_split, read_record
from fastat.data.readers import images as decoding
from fastat.errors import FastatError


@pytest.fixture
def source(tmp_path):
    return write_source("cifar10", tmp_path / "source", classes=3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def pin(monkeypatch, name, record, fingerprint):
    """Make the named data set as small as `record`."""
    small = dataclasses.replace(
        DATASETS[name], classes=len(record.classes), sizes=record.sizes, fingerprint=fingerprint
    )
    monkeypatch.setitem(DATASETS, name, small)


def test_digits_match_their_pin_and_have_a_balanced_test_split(out):
    record = prepare("digits", None, out)
    assert record.identity == record.fingerprint == DATASETS["digits"].fingerprint
    assert record == read_record(out)
    images, labels = load_split(str(out), "test")
    assert (images.shape, images.dtype, images.max()) == ((360, 1, 8, 8), torch.uint8, 255)
    assert labels.bincount().tolist() == [36] * 10


def test_preparing_needs_no_torch():
    code = "import sys, fastat.data.prepare; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_class_folders_keep_their_pixels_labels_and_statistics(source, out):
    record = prepare(None, source, out)
    images, labels = load_split(out, "train")
    stored = {(int(y), x.permute(1, 2, 0).numpy().tobytes()) for x, y in zip(images, labels, strict=True)}
    assert stored == {(int(p.parent.name[-3:]), Image.open(p).tobytes()) for p in source.glob("train/*/*")}
    assert (record.name, record.sizes, record.partial) == ("custom", {"train": 12, "test": 6}, False)
    assert record.identity == identity(None, source)
    pixels = images.double() / 255
    assert record.mean == pytest.approx(pixels.mean((0, 2, 3)).tolist())
    assert record.std == pytest.approx(pixels.std((0, 2, 3), correction=0).tolist())


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_file_names_packing_and_stray_files_change_no_byte(source, tmp_path, packing):
    first = prepare(None, source, tmp_path / "first")
    copy = shutil.copytree(source, tmp_path / "wrapper/top")
    (copy / "test").rename(copy / "val")
    (copy / "train/class000/0.png").rename(copy / "train/class000/z.png")
    for stray in ".DS_Store", "._0.png", "Thumbs.db", "desktop.ini", "Icon\r", "0.png:Zone.Identifier", "notes.txt":
        (copy / "train/class001" / stray).write_text("stray")
    (copy.parent / "__MACOSX").mkdir()
    packed = tmp_path / shutil.make_archive(str(tmp_path / "packed"), packing, copy.parent) if packing else copy.parent
    assert prepare(None, packed, tmp_path / "second").fingerprint == first.fingerprint
    one, other = contents(tmp_path / "first"), contents(tmp_path / "second")
    assert [name for name in one if one[name] != other[name]] == ["dataset.json"]


def test_worker_processes_give_the_same_images_and_errors(source, tmp_path, monkeypatch):
    alone = prepare(None, source, tmp_path / "alone")
    monkeypatch.setattr(decoding, "CHUNK", 5 * 3072)
    monkeypatch.setattr(decoding, "WAVE", 1)
    monkeypatch.setattr(decoding, "cores", lambda: 2)
    assert prepare(None, source, tmp_path / "shared") == alone
    (source / "test/class002/5.png").write_text("x")
    with pytest.raises(FastatError, match=r"test/class002/5\.png is not a readable image"):
        prepare(None, source, tmp_path / "shared")


def test_images_have_one_channel_only_if_all_are_grey(tmp_path):
    for split in "train", "test":
        save(Image.new("L", (5, 3), 7), tmp_path / f"source/{split}/a/0.png")
    record = prepare(None, tmp_path / "source", tmp_path / "out")
    assert (record.shape, record.std) == ((1, 3, 5), [1])
    save(Image.new("RGB", (5, 3), (1, 2, 3)), tmp_path / "source/test/a/1.png")
    assert prepare(None, tmp_path / "source", tmp_path / "out").shape == (3, 3, 5)
    assert load_split(tmp_path / "out", "train")[0].unique().tolist() == [7]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: (s / "train/class001/2.png").write_text("x"), "train/class001/2.png is not a readable image"),
        (lambda s: (s / "train/none").mkdir(), "train/none has no images"),
        (lambda s: shutil.rmtree(s / "test/class002"), "'class002' is in train but not in test"),
        (lambda s: shutil.rmtree(s / "train/class002"), "'class002' is in test but not in train"),
        (lambda s: (s / "test").rename(s / "dev"), "dev lies beside train and has images; call it test"),
        (lambda s: shutil.rmtree(s / "train"), "no train folder"),
        (lambda s: save(Image.new("F", (32, 32), 3), s / "test/class000/x.tif"), "x.tif has a pixel of 3, outside"),
        (lambda s: save(Image.new("L", (32, 32)), s / "test/class000/x.eps"), "x.eps is PostScript"),
        (lambda s: (s / "test/class000/x.pgm").write_text("P5 13000 12000 255 "), "x.pgm has more than 150 mega"),
        (lambda s: (s / "test/class000/x.pgm").write_text("P5 99000 99000 255 "), "x.pgm has more than 150 mega"),
        (lambda s: (s / os.fsdecode(b"train/caf\xe9")).mkdir(), "is not UTF-8"),
        (lambda s: save(Image.new("RGB", (32, 32)), s / "train/x.png"), "train/x.png is in no class folder"),
        (lambda s: (s / "train/class000/x.png").symlink_to("gone"), "cannot read .*x.png"),
        (shutil.rmtree, "cannot read .*source"),
    ],
)
def test_a_faulty_source_is_named_and_nothing_is_written(source, out, spoil, message):
    spoil(source)
    with pytest.raises(FastatError, match=message) as caught:
        prepare(None, source, out)
    assert "\n" not in str(caught.value)
    assert not out.exists()


def test_a_slice_gets_the_name_only_when_partial(source, out):
    record = prepare("CIFAR-100", source, out, partial=True)
    assert (record.name, record.partial) == ("cifar100", True)
    with pytest.raises(FastatError, match="CIFAR-100 has 100 classes, but this has 3"):
        prepare("cifar100", source, out)
    with pytest.raises(FastatError, match="shape"):
        prepare("tiny-imagenet", source, out, partial=True)


def test_a_named_data_set_is_never_resized_or_split(source, out):
    with pytest.raises(FastatError, match="size is for your own data"):
        prepare("cifar100", source, out, size=32, partial=True)
    with pytest.raises(FastatError, match="has its own test split"):
        prepare("cifar100", source / "train", out, partial=True)
    save(Image.new("RGB", (40, 40)), source / "train/class000/x.png")
    with pytest.raises(FastatError, match="some of these have another"):
        prepare("cifar100", source, out, partial=True)


def test_a_copy_with_an_extra_class_is_only_a_stand_in(tmp_path, out):
    source = write_source("cifar10", tmp_path / "source", classes=11, train=1, test=1)
    with pytest.raises(FastatError, match="has 10 classes, but this has 11"):
        prepare("cifar10", source, out)
    assert prepare("cifar10", source, out, partial=True).partial


def test_a_pinned_data_set_is_recognised_and_one_wrong_pixel_is_not(source, tmp_path, monkeypatch):
    record = prepare(None, source, tmp_path / "a")
    pin(monkeypatch, "cifar10", record, record.fingerprint)
    assert prepare(None, source, tmp_path / "planned", expect=record.identity).identity == record.identity
    found = prepare(None, source, tmp_path / "b")
    assert (found.name, found.identity) == ("cifar10", record.fingerprint)
    assert not prepare("cifar10", source, tmp_path / "c", partial=True).partial

    path = source / "test/class000/4.png"
    pixels = np.array(Image.open(path))
    pixels[0, 0, 0] ^= 1
    Image.fromarray(pixels).save(path)
    with pytest.raises(FastatError, match="not those of CIFAR-10"):
        prepare("cifar10", source, tmp_path / "d")
    assert prepare("cifar10", source, tmp_path / "d", partial=True).partial


def test_a_source_that_changed_since_its_identity_was_taken_is_refused(source, out):
    before = identity(None, source)
    (source / "train/class000/0.png").unlink()
    with pytest.raises(FastatError, match="has changed"):
        prepare(None, source, out, expect=before)


def test_preparing_again_decodes_nothing_even_inside_the_source(source, monkeypatch):
    record = prepare(None, source, source / "prepared")
    monkeypatch.delattr(sources, "read")
    assert prepare(None, source, source / "prepared") == record


@pytest.mark.parametrize("name", ["thesis.tex", "dataset.json"])
def test_a_folder_of_other_files_is_left_alone(source, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    with pytest.raises(FastatError, match=name):
        prepare(None, source, out)
    assert contents(out) == {name: b"{}"}


def test_an_interrupted_replacement_keeps_the_old_data_and_can_be_redone(source, out, monkeypatch):
    prepare(None, source, out)
    before, write = contents(out), storage._write_npz
    (source / "train/class000/0.png").unlink()

    def interrupt(path, arrays):
        write(path, arrays)
        if "test" in path.name:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "_write_npz", interrupt)
        prepare(None, source, out)
    assert contents(out) == before
    assert prepare(None, source, out).sizes["train"] == len(load_split(out, "train")[0]) == 11


def test_damaged_arrays_are_reported(source, out):
    prepare(None, source, out)
    path = out / "prepared-train.npz"
    damaged = bytearray(path.read_bytes())
    damaged[1000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(FastatError, match="damaged"):
        load_split(out, "train")
    with pytest.raises(FastatError, match="did you mean 'test'"):
        load_split(out, "tests")


def test_tensors_are_described_as_their_prepared_data_is(source, out):
    record = prepare(None, source, out)
    described = describe_tensors(load_split(out, "train"), load_split(out, "test"))
    assert (described.identity, described.mean, described.classes) == (record.fingerprint, record.mean, ["0", "1", "2"])


def test_float_tensors_are_not_quantised():
    images, labels = torch.full((2, 1, 2, 2), 0.5), torch.tensor([0, 1])
    record = describe_tensors((images, labels), None)
    assert (record.mean, record.sizes) == ([0.5], {"train": 2, "test": 0})
    assert describe_tensors((images + 1e-6, labels), None).identity != record.identity
    assert describe_tensors((images, labels.flip(0)), None).identity != record.identity
    with pytest.raises(FastatError, match="shape"):
        describe_tensors((images, labels), (images[:, :, :1], labels))
