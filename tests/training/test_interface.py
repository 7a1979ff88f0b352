"""`fastat.train` and `fastat.load_model`, as a user calls them."""

import subprocess
import sys

import pytest
import tiny
import torch
from interruptions import train
from torch import nn

import fastat
from fastat.formats.run import Epoch


class Viewing(nn.Module):
    """Flattens by `view`, which fails on channels-last tensors."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 4, 3, padding=1), nn.Linear(64, tiny.CLASSES)

    def forward(self, x):
        return self.head(self.conv(x).relu().view(len(x), -1))


@pytest.mark.parametrize("build", [Viewing, lambda: tiny.network(dropout=0.2)], ids=["view", "dropout"])
@tiny.seeded()
def test_a_users_module_learns_from_tensors_and_is_left_alone(build, tmp_path):
    module, (images, labels) = build().eval(), tiny.images(100)
    pixels = (images / 255).contiguous(memory_format=torch.channels_last)
    weights, generator = tiny.snapshot(module), torch.get_rng_state()
    with torch.no_grad():
        run = fastat.train(
            (pixels, labels), method="fgsm-rs", backbone=module, out=tmp_path, **tiny.SETTINGS | {"crop": 0, "lr": 0.02}
        )
    model = fastat.load_model(run.last, module)
    assert fastat.evaluate(model, pixels, labels, attacks=["pgd-10"]).accuracy["pgd-10"] > 0.4  # chance is 0.25
    tiny.assert_identical(module.state_dict(), weights)
    assert not module.training
    assert torch.equal(torch.get_rng_state(), generator)
    with pytest.raises(fastat.FastatError, match="your own module"):
        fastat.load_model(run.last)


def test_loaded_weights_bring_their_normalisation(digits, tmp_path):
    settings = {"epochs": 2, "select_on": "test", "device": "cpu"}
    run = fastat.train(digits, method="fastadv", backbone="small-cnn", out=tmp_path, **settings)
    assert {"best.safetensors", "last.safetensors", "metrics.jsonl", "run.json"} <= {p.name for p in tmp_path.iterdir()}
    model, (images, labels) = fastat.load_model(run.last), fastat.load_split(digits, "test")
    assert not any(module.training for module in model.modules())
    last = Epoch.read_lines(tmp_path / "metrics.jsonl")[-1]
    assert int((model(images / 255).argmax(1) == labels).sum()) / len(labels) == last.val_clean > 0.3


def test_training_on_the_cpu_never_imports_the_compiler(digits, tmp_path):
    """That import takes about a second."""
    script = (
        "import sys, fastat\n"
        "fastat.train(sys.argv[1], method='fgsm-mep', backbone='small-cnn', out=sys.argv[2], device='cpu', epochs=1,"
        " train_limit=8, val_size=4, average=0.9, clip_norm=1)\n"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, digits, tmp_path], check=True)


def test_damaged_weights_are_refused(tmp_path):
    path = train(tmp_path, "standard").last
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(fastat.FastatError, match="damaged"):
        fastat.load_model(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": tiny.network(classes=3)}, "has 3 classes, but a label is 3"),
        ({"backbone": nn.Linear(7, 4)}, "fails on images of shape"),
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"eps": 8}, "did you mean 8/255"),
        ({"val_size": 28}, "leaves too few"),
        ({"select_on": "test"}, "needs test images"),
    ],
)
def test_mistakes_are_explained(changes, message, tmp_path):
    with pytest.raises(fastat.FastatError, match=message):
        train(tmp_path, **changes)


def test_a_file_of_the_users_is_not_overwritten(tmp_path):
    (tmp_path / "best.safetensors").write_text("mine")
    with pytest.raises(fastat.FastatError, match="would be overwritten"):
        train(tmp_path, "standard")
    assert (tmp_path / "best.safetensors").read_text() == "mine"
