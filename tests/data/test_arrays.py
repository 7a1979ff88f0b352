"""NumPy arrays as a source."""

import os

import numpy as np
import pytest
from generated import save
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fastat.data.prepare import prepare
from fastat.data.storage import read_arrays
from fastat.errors import FastatError

X = np.random.default_rng(0).integers(0, 256, (12, 5, 4, 3), np.uint8)
Y = np.arange(12) % 3


def pairs(folder, *splits):
    loaded = [read_arrays(folder, split) for split in splits]
    return sorted((y, x.tobytes()) for a in loaded for x, y in zip(a["images"], a["labels"].tolist(), strict=True))


def from_npz(tmp_path, size=None, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return prepare(None, tmp_path / "data.npz", tmp_path / "out", size=size)


@settings(max_examples=25)
@given(
    channels=st.sampled_from([1, 3]),
    sides=st.tuples(st.sampled_from([2, 4, 5]), st.sampled_from([2, 4, 5])),
    layout=st.sampled_from(["NCHW", "NHWC", "NHW"]),
    dtype=st.sampled_from(["u1", "f2", "f4", ">f8"]),
    order=st.sampled_from("CF"),
    labels=st.sampled_from([Y, Y[:, None], Y.astype("f4"), Y.astype("u1"), np.eye(3)[Y], Y.astype("U"), Y.astype("S")]),
    key=st.sampled_from(["{x}_{split}", "{split}_{images}", "{split}/{images}", "{split}-{X}"]),
    packing=st.sampled_from(["npy", "npz", "npz per split"]),
)
def test_every_way_to_store_arrays_gives_the_same_data(
    tmp_path_factory, channels, sides, layout, dtype, order, labels, key, packing
):
    folder = tmp_path_factory.mktemp("arrays")
    pixels = np.random.default_rng(0).integers(0, 256, (12, 1 if layout == "NHW" else channels, *sides), np.uint8)
    images = {"NCHW": pixels, "NHWC": pixels.transpose(0, 2, 3, 1), "NHW": pixels[:, 0]}[layout]
    images = (images if dtype == "u1" else images / 255).astype(dtype, order=order)
    arrays, splits = {}, {"train": slice(0, 9), "test": slice(9, 12)}
    (source := folder / "source").mkdir()
    for split, rows in splits.items():
        arrays[key.format(split=split, x="x", X="X", images="images")] = images[rows]
        arrays[key.format(split=split, x="y", X="Y", images="labels")] = labels[rows]
        if packing == "npz per split":
            np.savez(source / f"{split}.npz", data=images[rows], targets=labels[rows])
    if packing == "npz":
        np.savez_compressed(source := source / "all.npz", **arrays)
    for name, array in arrays.items() if packing == "npy" else ():
        (source / name).parent.mkdir(exist_ok=True)
        np.save(source / name, array)

    record = prepare(None, source, folder / "out")
    assert (record.classes, record.shape, record.held_out) == (["0", "1", "2"], pixels.shape[1:], False)
    for split, rows in splits.items():
        assert pairs(folder / "out", split) == sorted(zip(Y[rows], map(np.ndarray.tobytes, pixels[rows]), strict=True))


@pytest.mark.parametrize("size", [None, 6])
def test_named_classes_without_a_split_equal_their_class_folders(tmp_path, size):
    names = ["pear", "apple", "fig"]
    for number, (image, label) in enumerate(zip(X, Y, strict=True)):
        save(Image.fromarray(image), tmp_path / f"folders/{names[label]}/{number}.png")
    expected = prepare(None, tmp_path / "folders", tmp_path / "expected", size=size)
    record = from_npz(tmp_path, size, images=X, labels=Y, class_names=names, notes=np.array([None]))
    assert record.summary() == expected.summary()
    assert (record.classes, record.held_out) == (["apple", "fig", "pear"], True)


def test_numbers_keep_their_order_and_test_is_preferred_to_val(tmp_path):
    y = np.arange(12)
    record = from_npz(tmp_path, x_train=X, y_train=y, x_val=X[:1], y_val=y[:1], x_test=X[::-1], y_test=y[::-1])
    assert record.classes == [str(label) for label in y]
    assert np.array_equal(read_arrays(tmp_path / "out", "test")["images"], X.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X, "arr_1": Y}, "expected arrays named x and y.*found arr_0"),
        ({"x": X}, "found no train labels"),
        ({"x": X, "y": Y, "y_test": Y}, "found no test images"),
        ({"x": X, "x_train": X, "y": Y}, "both x.npy and x_train.npy"),
        ({"x": X, "y": Y[1:]}, "12 images but 11 labels"),
        ({"x": X[:, :3], "y": Y}, "could be NCHW or NHWC"),
        ({"x": X[..., :2], "y": Y}, "need 1 or 3 channels"),
        ({"x": X.reshape(12, -1), "y": Y}, r"NHW, got \(12, 60\)"),
        ({"x": X.astype(int), "y": Y}, "x.npy: images must be uint8, or floats in .* got int64"),
        ({"x": X * 1.0, "y": Y}, "pixel of 255, outside"),
        ({"x": X / 255 - 0.5, "y": Y}, "pixel of -0.5, outside"),
        ({"x": X * np.nan, "y": Y}, "pixel of nan"),
        ({"x": X / 255 / 255, "y": Y}, "no pixel is brighter than 1/255"),
        ({"x": X, "y": Y + 1}, "class 0 has no training images"),
        ({"x": X, "y": Y - 1}, "y.npy: labels must be whole numbers from 0, got -1"),
        ({"x": X, "y": Y / 2}, "got 0.5"),
        ({"x": X, "y": np.full((12, 2), 0.5)}, "must be one-hot"),
        ({"x": X, "y": Y, "classes": ["a", "b", "a"]}, "a distinct name for each of the 3 classes"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y % 2}, "class '2' is in train but not in test"),
        ({"x": X, "y": Y, "x_val": X[:, :4], "y_val": Y}, r"val images have \(3, 4, 4\)"),
    ],
)
def test_faulty_or_ambiguous_arrays_get_their_cause(tmp_path, arrays, message):
    with pytest.raises(FastatError, match=message) as caught:
        from_npz(tmp_path, **arrays)
    assert "\n" not in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(FastatError, match=r"y\.npy: not a plain NumPy array .*Python objects"):
        from_npz(tmp_path, x=X, y=np.array([Call()] * 12))
    assert not (tmp_path / "ran").exists()


@given(length=st.integers(0, X.size))
@settings(max_examples=15)
def test_a_truncated_array_is_named(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("truncated")
    np.save(folder / "x", X)
    np.save(folder / "y", Y)
    os.truncate(folder / "x.npy", length)
    with pytest.raises(FastatError, match=r"x\.npy: not a plain NumPy array"):
        prepare(None, folder, folder / "out")
