"""The user's own image files: formats, sizes and layouts."""

import io
import shutil
import tracemalloc

import numpy as np
import pytest
from generated import picture, save, write_classes
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from fastat.data import spool
from fastat.data.identity import identity
from fastat.data.prepare import prepare
from fastat.data.readers import images as decoding
from fastat.data.readers.pixels import opened, upright_rgb
from fastat.data.storage import read_arrays
from fastat.errors import FastatError


@pytest.fixture
def source(tmp_path):
    return tmp_path / "mes données"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def stored(source, out, image, name, size=None, **options):
    """The prepared pixels of one file, as HWC."""
    for split in "train", "test":
        (source / split / "a").mkdir(parents=True)
        image.save(source / split / "a" / name, **options)
    prepare(None, source, out, size=size)
    return read_arrays(out, "train")["images"][0].transpose(1, 2, 0)


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


@pytest.mark.parametrize(
    ("image", "name", "options", "expected"),
    [
        (Image.new("1", (4, 4), 1), "a.bmp", {}, [255]),
        (Image.new("L", (4, 4), 90), "A.JPG", {}, [90]),
        (Image.new("LA", (4, 4), (0, 51)), "a.png", {}, [204]),
        (Image.new("I;16", (4, 4), 257 * 90), "a.png", {}, [90]),
        (Image.new("I;16", (4, 4), 257 * 90), "a.pgm", {}, [90]),
        (Image.frombytes("I;16B", (4, 4), b"\x5a\x01" * 16), "a.TIFF", {}, [90]),
        (Image.new("F", (4, 4), 0.4), "a.tif", {}, [102]),
        (palette(), "a.gif", {}, [200, 100, 50]),
        (palette(), "a.png", {"transparency": 1}, [255, 255, 255]),
        (Image.new("RGBA", (4, 4), (0, 255, 0, 51)), "a.png", {}, [204, 255, 204]),
        (Image.new("CMYK", (4, 4), (55, 155, 205, 0)), "a.jpeg", {"quality": 100}, [200, 100, 50]),
        (Image.new("RGB", (4, 4), (200, 100, 50)), "a.webp", {"lossless": True}, [200, 100, 50]),
        (Image.new("RGB", (4, 4), (200, 100, 50)), "no suffix", {"format": "PNG"}, [200, 100, 50]),
    ],
)
def test_every_mode_gives_the_colour_that_a_viewer_shows(source, out, image, name, options, expected):
    assert stored(source, out, image, name, **options).tolist() == [[expected] * 4] * 4


def test_twelve_bits_in_sixteen_are_refused_rather_than_stored_black(source, out):
    with pytest.raises(FastatError, match="brighter than 16/255"):
        stored(source, out, Image.new("I;16", (4, 4), 4095), "a.png")


@pytest.mark.parametrize(
    ("name", "orientation"), [*(("a.png", n) for n in range(1, 9)), ("a.jpg", 6), ("a.tif", 6), ("a.webp", 8)]
)
def test_exif_orientation_is_applied_once(source, out, name, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = stored(source, out, picture(0, (6, 4), np.random.default_rng(0)), name, exif=exif)
    with Image.open(source / "train/a" / name) as file:
        assert np.array_equal(pixels, ImageOps.exif_transpose(file))
    assert pixels.shape[:2] == ((6, 4) if orientation > 4 else (4, 6))


@given(kind=st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "WEBP"]), at=st.floats(0, 1), junk=st.binary(max_size=4))
def test_a_damaged_file_is_decoded_or_named(tmp_path_factory, kind, at, junk):
    stream, folder = io.BytesIO(), tmp_path_factory.getbasetemp()
    picture(0, (6, 4), np.random.default_rng(0)).save(stream, kind)
    whole = stream.getvalue()
    cut = int(at * len(whole))
    (folder / "damaged").write_bytes(whole[:cut] + junk + whole[cut + 3 :])
    try:
        with opened(folder, "damaged") as image:
            assert upright_rgb(image, "damaged").mode == "RGB"
    except FastatError as error:
        assert str(error).startswith("damaged ")


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_size_takes_the_centre_without_stretching(source, out, name):
    image = Image.new("L", (384, 128))
    image.paste(100, (96, 0, 192, 128))
    image.paste(200, (192, 0, 288, 128))
    pixels = stored(source, out, image, name, size=8)[..., 0]
    assert pixels[:, [0, 2, 5, 7]].tolist() == [[100, 100, 200, 200]] * 8


@pytest.mark.parametrize(
    ("sizes", "size", "shape", "resized"),
    [
        ([(512, 3)] * 3, None, (3, 512), False),
        ([(513, 230)] * 3, None, (224, 224), True),
        ([(9, 30), (40, 12), (50, 50)], None, (12, 12), True),
        ([(9, 6), (6, 9), (9, 6)], None, (6, 6), True),
        ([(9, 6), (7, 7), (5, 5)], 10, (10, 10), True),
        ([(7, 7)] * 3, 7, (7, 7), False),
    ],
)
def test_the_size_is_as_given_or_follows_the_images(source, out, sizes, size, shape, resized):
    for number, sides in enumerate(sizes):
        write_classes(source, {str(number): 2}, sides, seed=number)
    record = prepare(None, source, out, size=size)
    assert (record.shape[1:], record.resized, "resized to" in record.summary()) == (shape, resized, resized)
    assert record.size == size


@pytest.mark.parametrize("cores", [1, 2])
def test_an_odd_size_that_the_survey_misses_is_still_found(source, out, monkeypatch, cores):
    monkeypatch.setattr(decoding, "cores", lambda: cores)
    monkeypatch.setattr(decoding, "CHUNK", 1)
    monkeypatch.setattr(decoding, "SURVEY", 1)
    save(Image.new("RGB", (20, 20)), write_classes(source, {"a": 3, "b": 3}, (9, 6)) / "b/odd.png")
    record = prepare(None, source, out)
    assert (record.shape, sum(record.sizes.values())) == ((3, 6, 6), 7)


def test_the_size_is_part_of_the_identity_and_has_limits(source):
    write_classes(source, {"a": 2, "b": 2})
    assert len({identity(None, source, size=size) for size in (None, 1, 1024)}) == 3
    for size in 0, 1025:
        with pytest.raises(FastatError, match=f"from 1 to 1024 pixels, got {size}"):
            identity(None, source, size=size)


@pytest.mark.parametrize("place", ["", "wrapper/photos", "train", "top/Training"])
def test_class_folders_alone_get_a_test_split_and_say_so(source, out, place):
    write_classes(source / place, {"bus": 10, "train": 10})
    (source / "LICENSE").write_text("not an image")
    record = prepare(None, source, out)
    assert record.held_out and "held out" in record.summary()
    assert read_arrays(out, "test")["labels"].tolist() == [0, 0, 1, 1]
    assert record.classes == ["bus", "train"]


def test_a_split_of_the_source_is_kept_and_its_repeats_are_counted(source, out):
    write_classes(source / "Train", {"caf\xe9": 3, "cafz": 3})
    write_classes(source / "valid", {"cafe\u0301": 1, "cafz": 1}, seed=1)
    shutil.copy(source / "Train/cafz/0.png", source / "valid/cafz/copy.png")
    record = prepare(None, source, out)
    assert (record.classes, record.sizes, record.held_out) == (["cafz", "caf\xe9"], {"train": 6, "test": 3}, False)
    assert "3 test images (1 of them also in the training split)" in record.summary()


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"a": 3, "b": 1}, "class 'b' needs at least two distinct images"),
        ({"a": 3, "b": 3, ".": 1}, "0.png is in no class folder"),
        ({"train": 3, "test": 3}, "train/0.png is in no class folder"),
        ({"train/a": 3}, "one class, 'a'"),
        ({"seg_train/a": 3, "seg_test/a": 3}, "seg_test, which could be a class or a split"),
        ({"\xe9": 3, "e\u0301": 3}, "two folders are called \xe9"),
    ],
)
def test_folders_that_cannot_be_split_are_named(source, out, counts, message):
    with pytest.raises(FastatError, match=message):
        prepare(None, write_classes(source, counts), out)
    assert not out.exists()


def test_memory_does_not_hold_the_images(source, out, monkeypatch):
    write_classes(source, {"a": 100, "b": 100})
    monkeypatch.setattr(decoding, "CHUNK", 1)
    monkeypatch.setattr(decoding, "cores", lambda: 1)
    monkeypatch.setattr(spool, "BLOCK", 1)
    tracemalloc.start()
    try:
        prepare(None, source, out, size=128)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * 3 * 128 * 128 / 3
