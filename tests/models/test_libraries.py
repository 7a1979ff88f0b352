"""Backbones from torchvision and timm."""

import re

import pytest
import tiny
import torch
import torchvision

import fastat
from fastat.config.spec import resolve
from fastat.data.prepared import describe_tensors
from fastat.training.train import build_model

IMAGENET = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)


def start(backbone, shape=(3, 32, 32), **settings):
    data = describe_tensors(tiny.images(shape=shape), None)
    with tiny.seeded():
        return build_model(resolve("standard", backbone, None, "custom", settings), data).eval()


def assert_same_features(ours, theirs, channels):
    assert ours.network.fc.out_features == tiny.CLASSES
    ours.network.fc = theirs.fc = torch.nn.Identity()
    x = tiny.images(2, (channels, 32, 32))[0] / 255
    torch.testing.assert_close(ours(x), theirs.eval()((x - IMAGENET[0]) / IMAGENET[1]), rtol=1e-3, atol=1e-4)


@pytest.mark.slow  # it downloads the weights
def test_timms_published_weights_come_with_their_normalisation_and_a_new_head():
    import timm

    ours = start("timm:ResNet-18", pretrained=True)
    assert ours.architecture.backbone == "timm:resnet18.a1_in1k"
    assert_same_features(ours, timm.create_model("resnet18.a1_in1k", pretrained=True), 3)


def test_torchvisions_come_from_its_cache_and_take_grey_images(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with tiny.seeded(1):
        theirs = torchvision.models.resnet18()
    cached = tmp_path / "hub/checkpoints" / torchvision.models.ResNet18_Weights.DEFAULT.url.rpartition("/")[2]
    cached.parent.mkdir(parents=True)
    torch.save(theirs.state_dict(), cached)
    ours = start("torchvision:resnet18", (1, 32, 32), pretrained=True)
    assert ours.architecture.backbone == "torchvision:resnet18.IMAGENET1K_V1"
    assert_same_features(ours, theirs, 1)


def test_a_transformer_is_built_for_the_datas_size_and_loads_by_itself(tmp_path):
    images, labels = tiny.images(shape=(1, 16, 16))
    settings = tiny.SETTINGS | {"epochs": 1, "lr": 0.01}
    run = fastat.train((images, labels), method="fgsm-rs", backbone="timm:test_vit", out=tmp_path, **settings)
    assert fastat.load_model(run.last)(images / 255).shape == (len(images), tiny.CLASSES)


@pytest.mark.parametrize(
    ("backbone", "settings", "message"),
    [
        ("resnet34", {}, "torchvision:NAME"),
        ("torchvision:resnet43", {}, "did you mean 'resnet34'?"),
        ("timm:local-dir:somewhere", {}, "unknown timm model"),
        ("timm:resnet18.a1_in1k", {}, "set pretrained=true"),
        ("timm:resnet18.a1_in1", {"pretrained": True}, "did you mean 'a1_in1k'?"),
        ("torchvision:resnet18", {"pretrained": True, "normalise": False}, "need the normalisation"),
        ("resnet18", {"pretrained": True}, "has no published weights"),
        ("torchvision:squeezenet1_1", {}, "fails on images of shape (3, 4, 4)"),
    ],
)
def test_a_mistake_is_named(backbone, settings, message):
    with pytest.raises(fastat.FastatError, match=re.escape(message)):
        start(backbone, tiny.SHAPE, **settings)
