from collections import Counter

import numpy as np
import pytest
import torch

from fastat.data import draws
from fastat.data.sampling import balanced_sample
from fastat.data.splits import TensorSplit


def repeated(image, count):
    return TensorSplit(image.expand(count, -1, -1, -1), torch.zeros(count))


def epoch(split, plan, **options):
    return torch.cat(list(split.batches(plan, **{"crop": 2, "flip": True, "seed": 0} | options)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_every_padded_crop_and_flip_is_equally_likely(dtype):
    image = torch.arange(1, 41).view(2, 4, 5).to(dtype)
    padded = np.pad(image.numpy(), [(0, 0), (2, 2), (2, 2)])
    crops = [padded[:, top : top + 4, left : left + 5] for top in range(5) for left in range(5)]
    found = Counter(x.tobytes() for x in epoch(repeated(image, 10_000), [torch.arange(10_000)]).numpy())
    assert set(found) == {view.tobytes() for crop in crops for view in (crop, crop[:, :, ::-1])}
    assert 150 < min(found.values()) <= max(found.values()) < 250


def test_augmentation_depends_on_the_seed_and_the_index_alone():
    generator = torch.Generator().manual_seed(0)
    split = TensorSplit(torch.rand(40, 3, 6, 6, generator=generator), torch.arange(40))
    some = torch.randperm(40, generator=generator)[:25]
    state = torch.get_rng_state()
    whole = epoch(split, [torch.arange(40)])
    assert torch.equal(epoch(split, [some[:0], *some.split(7)]), whole[some])
    assert not torch.equal(epoch(split, [some], seed=1), whole[some])
    assert torch.equal(epoch(split, some.split(7), crop=0, flip=False), split.images[some])
    assert torch.equal(torch.get_rng_state(), state)
    assert list(split.batches([], crop=2, flip=True, seed=0)) == []


def test_a_subset_keeps_images_with_their_labels():
    split = TensorSplit(torch.arange(9.0).view(9, 1, 1, 1), torch.arange(9)).subset(torch.tensor([7, 2, 5]))
    assert (len(split), split.shape, split.labels.tolist()) == (3, (1, 1, 1), [7, 2, 5])
    assert split.take(torch.tensor([2, 0])).flatten().tolist() == [5, 7]


def test_batches_stay_on_the_device_and_are_never_read_back():
    split = repeated(torch.ones(3, 4, 4), 6).to("meta")  # any read of a meta tensor fails
    images = epoch(split, torch.arange(6).split(4))
    assert (images.device.type, images.shape, split.labels.device.type) == ("meta", (6, 3, 4, 4), "cpu")


def test_draws_are_the_reference_splitmix64_sequence(monkeypatch):
    monkeypatch.setattr(draws, "derive_seed", lambda *parts: 1234567)
    reference = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    assert draws.uniform(0, "", np.arange(2), 2).ravel().tolist() == [(bits >> 11) / 2**53 for bits in reference]


def test_samples_are_sorted_balanced_and_nested_while_classes_run_out():
    sizes = torch.tensor([2, 30, 9, 30])
    labels = torch.arange(4).repeat_interleave(sizes)[torch.randperm(71, generator=torch.Generator().manual_seed(0))]
    smaller = set()
    for count in range(75):
        sample = balanced_sample(labels, count, seed=3).tolist()
        assert sample == sorted(set(sample))
        assert len(sample) == min(count, 71)
        assert smaller <= set(sample)
        taken = labels[sample].bincount(minlength=4)
        assert ((taken >= taken.max() - 1) | (taken == sizes)).all()
        smaller = set(sample)


def test_the_seed_chooses_both_the_images_and_the_classes_with_one_more():
    labels = torch.arange(10).repeat_interleave(3)
    picks = torch.cat([balanced_sample(labels, 3, seed) for seed in range(500)]).bincount(minlength=30)
    assert 25 < picks.min() <= picks.max() < 75
