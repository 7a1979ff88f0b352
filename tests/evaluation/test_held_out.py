"""A test split that fastat made is unseen only by weights that were trained beside it."""

import shutil
from pathlib import Path

import pytest
import torch
from generated import write_classes

import fastat
from fastat.cli.evaluate import evaluate
from fastat.cli.exchange import import_weights
from fastat.formats.dataset import MAYBE_SEEN
from fastat.formats.result import Result
from fastat.reporting.files_report import report_files

PHOTOS, COUNTS = Path("photos"), {"cat": 10, "dog": 10}


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(PHOTOS, COUNTS)
    return fastat.train(PHOTOS, method="standard", backbone="small-cnn", out="run", epochs=1, width=4).last


def result_of(weights, source, **options):
    evaluate(weights, source, ["fgsm"], out=Path("result.json"), device="cpu", **options)
    return Result.read(Path("result.json"))


def test_the_same_images_are_accepted_however_they_are_given(weights, capsys):
    shutil.rmtree(".fastat")
    archive = Path(shutil.make_archive("copy", "zip", PHOTOS))
    for source, size in (PHOTOS, None), (PHOTOS, 8), (archive, None):
        assert result_of(weights, source, size=size).images == 4
    printed = capsys.readouterr().out
    assert "held out by fastat" in printed and MAYBE_SEEN not in printed


def test_other_images_are_refused_unless_they_bring_their_own_test_split(weights):
    write_classes(PHOTOS, COUNTS | {"dog": 11})
    with pytest.raises(fastat.FastatError, match="may hold images that were trained on"):
        result_of(weights, PHOTOS)
    assert not Path("result.json").exists()
    for seed, split in enumerate(["train", "test"], 1):
        write_classes(Path("split", split), COUNTS, seed=seed)
    assert result_of(weights, Path("split")).images == 20


def test_imported_weights_are_accepted_with_a_warning(weights, capsys):
    torch.save(fastat.load_model(weights).network.state_dict(), "theirs.pth")
    import_weights("theirs.pth", PHOTOS, "small-cnn", Path("theirs"), mean="none", width=4, device="cpu")

    def table(source):
        result_of(Path("theirs/imported.safetensors"), source)
        printed = capsys.readouterr().out
        report_files([Path("result.json")], Path("report"))
        capsys.readouterr()
        return printed, Path("report/table.md").read_text()

    write_classes(PHOTOS, COUNTS | {"dog": 11})
    assert all(MAYBE_SEEN in text for text in table(PHOTOS))
    for seed, split in enumerate(["train", "test"], 1):
        write_classes(Path("split", split), COUNTS, seed=seed)
    for text in table(Path("split")):
        assert MAYBE_SEEN not in text and "Trained on other data" not in text
