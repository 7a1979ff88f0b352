"""Checkpoints as other people's code saves them."""

import argparse
import re
import subprocess
import sys

import numpy as np
import pytest
import tiny
import torch
from generated import write_source
from safetensors.torch import save_file

import fastat
from fastat.data.prepare import prepare
from fastat.exchange.exporting import export_weights
from fastat.exchange.foreign import Foreign
from fastat.exchange.importing import import_weights
from fastat.exchange.names import unwrapped
from fastat.formats.weights import Architecture
from fastat.models.classifier import Classifier

WONG = {"mean": [0.4914, 0.4822, 0.4465], "std": [0.2471, 0.2435, 0.2616]}
KIM = WONG | {"std": [0.2023, 0.1994, 0.2010]}
RAW = {"mean": None, "std": None}
X = tiny.images(3, (3, 32, 32))[0] / 255


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cifar")
    prepare("cifar10", write_source("cifar10", folder / "source", train=1, test=1), folder / "data", partial=True)
    return folder / "data"


@pytest.fixture
def bring(cifar, tmp_path):
    """Saves a checkpoint, and imports it."""

    def imported(saved, backbone="resnet18", data=cifar, **said):
        if saved is not None:
            torch.save(saved, tmp_path / "theirs.pth")
        foreign = Foreign.parse({"weights": str(tmp_path / "theirs.pth"), "width": 4} | said)
        return import_weights(foreign, backbone, data, tmp_path / "run", device="cpu")

    return imported


def theirs(backbone="resnet18", preact="jia", normalisation=RAW):
    with tiny.seeded():
        arch = Architecture(backbone=backbone, width=4, preact=preact, shape=(3, 32, 32), classes=10, **normalisation)
        model = Classifier(arch)
        model(X)  # so that BatchNorm has statistics of its own
    return model.eval()


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def layers(names, normalisation):
    return {name: torch.tensor(one).view(3, 1, 1) for name, one in zip(names, normalisation.values(), strict=True)}


def assert_same_logits(path, model):
    torch.testing.assert_close(fastat.load_model(path)(X), model(X), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("said", "preact", "normalisation", "save"),
    [
        ({"layout": "jia"}, "jia", RAW, lambda t: prefixed("module.", t)),
        ({"layout": "rice"}, "rice", WONG, lambda t: {"state_dict": prefixed("module.", t), "acc": np.float64(0.8)}),
        ({"layout": "Wong"}, "wong", WONG, lambda t: t),
        ({"layout": "robustbench-wong"}, "gradalign", WONG, lambda t: t),
        ({"layout": "robustbench-wong"}, "gradalign", KIM, lambda t: t | layers(["mu", "sigma"], KIM)),
        ({"layout": "gradalign", "key": "best"}, "gradalign", RAW, lambda t: {"last": {"w": X}, "best": t}),
        ({"layout": "kim"}, "jia", KIM, lambda t: layers(["0.mean", "0.std"], KIM) | prefixed("1.", t)),
        ({"layout": "nuat", "preact": "jia"}, "jia", RAW, lambda t: {"state_dict": t, "optimizer": {"state": {}}}),
        ({"mean": "none", "preact": "wong"}, "wong", RAW, lambda t: prefixed("_orig_mod.module.", t)),
        ({"mean": "0.4914,0.4822,0.4465", "std": KIM["std"], "preact": "rice"}, "rice", KIM, lambda t: t),
    ],
)
def test_a_published_layout_gives_its_models_logits(bring, said, preact, normalisation, save):
    model = theirs("preact-resnet18", preact, normalisation)
    assert_same_logits(bring(save(model.network.state_dict()), "preact-resnet18", **said), model)


def test_a_wide_resnet_comes_and_goes_under_its_published_names(bring, tmp_path):
    model, tensors = theirs("wrn-34-10"), {}
    for name, tensor in model.network.state_dict().items():
        stage, *rest = name.split(".")
        inner = [rest[0], "convShortcut", "weight"] if "shortcut" in rest else rest
        tensors[".".join([stage, "layer", *inner]) if stage.startswith("block") else name] = tensor
    assert {"block1.layer.0.convShortcut.weight", "block3.layer.4.bn2.bias", "fc.bias"} <= tensors.keys()
    path = bring(prefixed("module.", tensors | {"sub_block1.layer.0.bn1.bias": X}), "wrn-34-10", layout="jia")
    assert_same_logits(path, model)
    export_weights(path, tmp_path / "plain.pt")
    tiny.assert_identical(torch.load(tmp_path / "plain.pt")["state_dict"], tensors)


@pytest.mark.parametrize("names", [["submodule.weight"], ["module.weight"], ["module.weight", "head.module.bias"]])
def test_only_a_wrappers_prefix_is_dropped(names):
    tensors = dict.fromkeys(names, X)
    assert list(unwrapped(tensors, names)) == list(unwrapped(prefixed("module.", tensors), names)) == names


def test_safetensors_without_batchnorms_counters_load_too(bring, tmp_path):
    model = theirs()
    tensors = {name: one.contiguous() for name, one in model.network.state_dict().items() if "batches" not in name}
    save_file(tensors, tmp_path / "theirs.safetensors")
    assert_same_logits(bring(None, weights=str(tmp_path / "theirs.safetensors"), mean="none"), model)


class Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_in_a_checkpoint_is_run(bring, tmp_path):
    with pytest.raises(fastat.FastatError, match=r"loading it would run \S*open"):
        bring({"state_dict": theirs().network.state_dict(), "extra": Runs(tmp_path / "ran")}, layout="jia")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("save", "said", "message"),
    [
        (lambda t: t, {}, "give a layout, or mean and std, or mean as none"),
        (lambda t: t, {"layout": "free-at"}, "has none for cifar10 data"),
        (lambda t: t, {"mean": 0.5}, "give both mean and std"),
        (lambda t: t, {"mean": [125, 123, 114], "std": [63, 62, 67]}, "divide them by 255"),
        (lambda t: t, {"mean": [0.5, 0.5], "std": 1}, "for each of the data's 3 channels"),
        (lambda t: t | layers(["mu", "sigma"], KIM), WONG, "states its own normalisation"),
        (lambda t: t, {"mean": "none", "backbone": "preact-resnet18"}, "give the layout, or preact"),
        (lambda t: {k: v for k, v in t.items() if k != "bn1.bias"}, {"layout": "gat"}, "it lacks bn1.bias"),
        (lambda t: t | {"bn.bias": X}, {"layout": "gat"}, "it has bn.bias, for which there is no place"),
        (lambda t: t, {"layout": "gat", "width": 8}, "conv1.weight has shape (4, 3, 3, 3), not (8, 3, 3, 3)"),
        (lambda t: t | {"linear.bias": torch.full([10], torch.nan)}, {"layout": "gat"}, "linear.bias is not finite"),
        (lambda t: {"last": t, "best": t}, {"layout": "gat"}, "choose one as `key`: last, best"),
        (lambda t: {"state_dict": t, "args": argparse.Namespace()}, {"layout": "gat"}, "argparse.Namespace"),
        (lambda t: [1, 2], {"layout": "gat"}, "holds no state dict"),
        (lambda t: t, {"layout": "gat", "weights": __file__}, "no PyTorch or safetensors checkpoint"),
        (lambda t: t, {"layout": "gat", "weights": "~no-slash.pth"}, "~no-slash.pth: no such file"),
    ],
)
def test_a_doubt_or_misfit_is_named_and_nothing_is_written(bring, tmp_path, save, said, message):
    with pytest.raises(fastat.FastatError, match=re.escape(message)):
        bring(save(theirs().network.state_dict()), **said)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["metrics.jsonl", "imported.safetensors"])
def test_it_overwrites_its_own_files_and_no_others(bring, tmp_path, name):
    mine = tmp_path / "run" / name
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(fastat.FastatError, match=f"{name} would be overwritten"):
        bring(theirs().network.state_dict(), layout="gat")
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"
    mine.unlink()
    assert bring(None, layout="gat") == bring(None, layout="gat")


@pytest.fixture(scope="module")
def trained(digits, tmp_path_factory):
    settings = {"epochs": 3, "width": 32, "normalise": True, "batch_size": 32, "val_size": 10, "schedule": "cyclic"}
    return fastat.train(digits, method="standard", backbone="small-cnn", out=tmp_path_factory.mktemp("run"), **settings)


def test_lost_normalisation_is_caught_by_the_clean_accuracy(bring, trained, digits, tmp_path):
    model, (images, labels) = fastat.load_model(trained.last), fastat.load_split(digits, "test")
    accuracy = float((model(images / 255).argmax(1) == labels).float().mean())
    said = {"backbone": "small-cnn", "data": digits, "width": 32, "clean_accuracy": f"{accuracy:.1%}"}
    with pytest.raises(fastat.FastatError, match=f"on 360 test images, not {100 * accuracy:.1f}"):
        bring(model.network.state_dict(), mean="none", **said)
    assert not (tmp_path / "run").exists()
    assert bring(None, mean=model.architecture.mean, std=model.architecture.std, **said).exists()


@pytest.mark.parametrize("name", ["plain.pt", None])
def test_export_then_import_reproduces_the_logits(bring, trained, digits, tmp_path, name):
    path = tmp_path / name if name else trained.last
    if name:
        export_weights(trained.last, path)
    back = bring(None, "small-cnn", digits, weights=str(path), width=None)
    x = fastat.load_split(digits, "test")[0] / 255
    tiny.assert_identical(fastat.load_model(back)(x), fastat.load_model(trained.last)(x))


PLAIN = """
import sys, torch
sys.modules["fastat"] = None
x, logits = torch.load("expected.pt")
model = torch.export.load("model.pt2").module()
for count in 1, 5:
    torch.testing.assert_close(model(x[:count]), logits[:count], rtol=1e-4, atol=1e-4)
assert torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0].any()
assert torch.load("model.pt")["class_names"][:2] == ["0", "1"]
"""


@pytest.mark.slow
def test_exported_files_load_without_fastat(trained, digits, tmp_path):
    x = fastat.load_split(digits, "test")[0][:5] / 255
    torch.save((x, fastat.load_model(trained.last)(x).detach()), tmp_path / "expected.pt")
    for name in "model.pt", "model.pt2":
        export_weights(trained.last, tmp_path / name)
    subprocess.run([sys.executable, "-c", PLAIN], cwd=tmp_path, check=True)
