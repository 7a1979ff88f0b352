import shutil
import threading

import numpy as np
import pytest
import torch
from generated import write_source
from PIL import Image
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as reference

from fastat.data import streamed
from fastat.data.draws import uniform
from fastat.data.prepare import prepare
from fastat.data.prepared import load_split, open_split
from fastat.errors import FastatError


@pytest.fixture
def source(tmp_path):
    return write_source("imagenet", tmp_path / "source", classes=2, train=4, test=3)


@pytest.fixture
def split(source, tmp_path):
    prepare("imagenet", source, tmp_path / "out", partial=True)
    return open_split(tmp_path / "out", "train")


def test_test_images_match_torchvision_whatever_their_mode(source, tmp_path):
    paths = sorted(source.glob("val/*/*"))
    for path, mode, kind in zip(paths, ["CMYK", "L", "RGBA"], ["JPEG", "JPEG", "PNG"], strict=False):
        Image.open(path).convert(mode).save(path, kind)
    record = prepare("imagenet", source, tmp_path / "out", partial=True)
    assert (record.name, record.shape, record.sizes) == ("imagenet", (3, 224, 224), {"train": 8, "test": 6})
    images, labels = load_split(tmp_path / "out", "test")
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]
    for image, path in zip(images, paths, strict=True):
        expected = reference.center_crop(reference.resize(Image.open(path).convert("RGB"), 256), 224)
        assert torch.equal(image, reference.pil_to_tensor(expected))


@pytest.mark.parametrize(("width", "height"), [(500, 375), (40, 400)])
def test_random_boxes_are_distributed_as_in_torchvision(width, height):
    ours = np.array([streamed.random_box(width, height, row) for row in uniform(0, "", np.arange(1500), 40)])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        image = Image.new("L", (width, height))
        boxes = [RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    theirs = np.array([(left, top, left + w, top + h) for top, left, h, w in boxes])
    assert ours.min() >= 0 and (ours[:, 2:] <= (width, height)).all()
    for statistic in np.mean, np.std:
        assert (abs(statistic(ours, 0) - statistic(theirs, 0)) < 0.02 * np.tile((width, height), 2)).all()


def test_augmentation_depends_on_the_seed_and_the_index_alone(split):
    def epoch(plan, **options):
        return torch.cat(list(split.batches(plan, **{"crop": 1, "flip": True, "seed": 0} | options)))

    everything, some = torch.arange(8), torch.tensor([6, 1, 7, 3, 0])
    whole = epoch([everything])
    assert torch.equal(epoch(some.split(2)), whole[some])
    assert not torch.equal(epoch([some], seed=1), whole[some])
    unflipped = epoch([everything], flip=False)
    mirrored = (whole == unflipped.flip(3)).flatten(1).all(1)
    assert 0 < mirrored.sum() < 8
    assert torch.equal(whole[~mirrored], unflipped[~mirrored])


def test_a_subset_keeps_its_images_labels_and_device(split):
    some = torch.tensor([6, 1])
    assert torch.equal(split.subset(some).take(torch.arange(2)), split.take(some))
    assert split.subset(some).labels.tolist() == [1, 0]
    assert split.to("meta").subset(some).take(torch.tensor([0])).device.type == "meta"


def test_prefetch_is_bounded_and_closing_ends_its_threads(split, monkeypatch):
    decoded, decode = [], streamed.decode
    monkeypatch.setattr(streamed, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    monkeypatch.setattr(streamed, "AHEAD", 4)
    before = set(threading.enumerate())
    batches = split.batches([torch.arange(8)] * 100, crop=1, flip=True, seed=0)
    next(batches)
    assert set(threading.enumerate()) - before
    threading.Event().wait(0.1)  # time enough to run ahead
    batches.close()
    assert set(threading.enumerate()) <= before
    assert len(decoded) <= 8 + 4


def test_a_changed_or_missing_file_is_named(split, source):
    first, second, *_ = sorted(source.glob("train/*/*"))
    first.write_bytes(first.read_bytes() + b"\0")
    second.unlink()
    with pytest.raises(FastatError, match=f"{first.name} has changed"):
        split.take(torch.tensor([0]))
    with pytest.raises(FastatError, match=f"cannot read .*{second.name}"):
        split.take(torch.tensor([1]))


def test_a_moved_source_is_indexed_again_under_the_same_identity(source, tmp_path):
    before = prepare("imagenet", source, tmp_path / "out", partial=True)
    moved = source.rename(tmp_path / "moved")
    after = prepare("imagenet", moved, tmp_path / "out", partial=True)
    assert (after.identity, after.stream_root) == (before.identity, str(moved))


def test_a_flat_val_folder_or_an_archive_says_what_to_do(source, tmp_path):
    archive = tmp_path / shutil.make_archive(str(source), "tar", source)
    with pytest.raises(FastatError, match="unpack it"):
        prepare("imagenet", archive, tmp_path / "out", partial=True)
    for path in sorted(source.glob("val/*/*")):
        path.rename(source / "val" / path.name)
    with pytest.raises(FastatError, match="move each image of val into val/CLASS/"):
        prepare("imagenet", source, tmp_path / "out", partial=True)
