"""Evaluating a weight file, with state kept between calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest
import tiny
import torch
from generated import save
from PIL import Image
from victims import as_target

import fastat
from fastat.attacks.registry import PGD_10
from fastat.data.prepare import prepare
from fastat.data.splits import TensorSplit
from fastat.evaluation.chunks import Chunk
from fastat.evaluation.job import Request, evaluate_file
from fastat.evaluation.outcomes import chunk_outcome
from fastat.formats.weights import Architecture
from fastat.models.classifier import Classifier
from fastat.models.weights import save_weights

EPS = 2e-4
CHUNKS = 3  # of 50, 50 and 10 images
ATTACKS = ["pgd-2", "apgd-ce:steps=2", "transfer:restarts=1,steps=1"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two data sets that differ in one pixel, and three weight files."""
    folder = tmp_path_factory.mktemp("files")
    images, labels = tiny.images(114, (3, 66, 66), 2)
    for name in "data", "other data":
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            path = folder / "source" / ("train" if number < 4 else "test") / f"class{label}" / f"{number}.png"
            save(Image.fromarray(image.permute(1, 2, 0).numpy()), path)
        prepare(None, folder / "source", folder / name)
        images[-1, 0, 0, 0] ^= 1
    for name, seed, mean in ("weights", 0, None), ("other weights", 1, None), ("normalised", 0, [0.5] * 3):
        arch = Architecture(
            backbone="small-cnn", width=4, preact="jia", shape=(3, 66, 66), classes=2, mean=mean, std=mean
        )
        with tiny.seeded(seed):
            network = Classifier(arch).network.eval()
        with torch.no_grad():  # put the boundary through the middle of the first class
            logits = network(images[labels == 0] / 255)
            network[-1].bias[1] += (logits[:, 0] - logits[:, 1]).quantile(0.5)
        save_weights(folder / name, arch, network.state_dict())
    return folder


@pytest.fixture(scope="module")
def asked(files):
    return Request(files / "weights", files / "data", ATTACKS, eps=EPS, surrogate=files / "other weights")


@pytest.fixture(scope="module")
def whole(asked):
    result = evaluate_file(asked, device="cpu")
    assert 0 < result.accuracy["pgd-2"] < result.accuracy["clean"]
    return result


@contextmanager
def attacks_made(stop_at=None):
    """Yield a list with an entry for each attack on a chunk. Attack `stop_at` is cut short by Ctrl-C."""
    made, attack_chunk = [], Chunk.attack

    def count(chunk, attack):
        made.append(attack)
        if len(made) == stop_at:
            raise KeyboardInterrupt
        return attack_chunk(chunk, attack)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Chunk, "attack", count)
        yield made


def test_a_file_gives_what_the_python_interface_gives(asked, whole):
    model, surrogate = fastat.load_model(asked.weights), fastat.load_model(asked.surrogate)
    direct = fastat.evaluate(
        model, *fastat.load_split(asked.data, "test"), eps=EPS, attacks=ATTACKS, surrogate=surrogate
    )
    assert whole.accuracy == direct.accuracy
    for name, bits in whole.robust.items():
        assert [bit == "1" for bit in bits] == direct.robust[name].tolist()


def test_an_interrupted_evaluation_resumes(asked, whole, tmp_path):
    with attacks_made(stop_at=5), pytest.raises(KeyboardInterrupt):
        evaluate_file(asked, device="cpu", state=tmp_path)
    kept = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    assert 0 < len(kept) < CHUNKS * len(ATTACKS)
    resumed = evaluate_file(asked, device="cpu", state=tmp_path)
    assert (resumed.robust, resumed.examples) == (whole.robust, whole.examples)
    assert {path: path.read_bytes() for path in kept} == kept


def test_shards_add_up_to_a_whole_run(asked, whole, tmp_path):
    for shard, chunks in ((1, 2), 1), ((0, 2), CHUNKS):
        assert evaluate_file(asked, device="cpu", state=tmp_path, shard=shard) is None
        assert len(list(tmp_path.rglob("*.json"))) == chunks * len(ATTACKS)
    with attacks_made() as made:
        gathered = evaluate_file(asked, device="cpu", state=tmp_path)
    assert not made
    assert (gathered.robust, gathered.examples) == (whole.robust, whole.examples)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": "other weights"},
        {"weights": "normalised"},
        {"surrogate": "weights"},
        {"data": "other data"},
        {"eps": 0.031},
        {"seed": 1},
        {"limit": 11},
        {"precision": "fp32"},
        {"attacks": ["transfer:restarts=1,steps=2"]},
    ],
    ids=str,
)
def test_state_of_anything_else_is_not_reused(change, files, asked, tmp_path):
    first = replace(asked, attacks=ATTACKS[-1:], limit=10, eps=8 / 255)
    change = {key: files / value if key in ("weights", "surrogate", "data") else value for key, value in change.items()}
    for request, computes in (first, True), (first, False), (replace(first, **change), True):
        with attacks_made() as made:
            evaluate_file(request, device="cpu", state=tmp_path)
        assert bool(made) == computes


def test_two_jobs_on_equal_weights_share_each_chunk(asked, tmp_path):
    weights = fastat.load_model(asked.weights)
    x, y = fastat.load_split(asked.data, "test")
    chunk = Chunk(as_target(weights, 2, EPS), TensorSplit(x, y), torch.arange(len(x)), 0)
    with attacks_made() as made, ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda _: chunk_outcome(chunk, 1, "pgd", PGD_10, tmp_path / "new"), range(2)))
    assert len(made) == 1 and outcomes[0] == outcomes[1]


def test_a_subset_is_balanced_and_says_which_images_it_holds(asked, whole):
    subset = evaluate_file(replace(asked, attacks=[], limit=20), device="cpu")
    assert fastat.load_split(asked.data, "test")[1][subset.indices].bincount().tolist() == [10, 10]
    assert subset.robust["clean"] == "".join(whole.robust["clean"][index] for index in subset.indices)


def test_weights_for_other_images_are_refused(asked, digits):
    with pytest.raises(fastat.FastatError, match="is for 2 classes"):
        evaluate_file(replace(asked, data=digits))
