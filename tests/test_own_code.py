"""The user's own method and model, from the guide's files."""

import importlib
import re
import signal
import sys
from dataclasses import replace

import guide
import pytest
import tiny
import torch
from generated import write_source
from interruptions import at_step, outcome

import fastat
from fastat.attacks.registry import parse_attacks
from fastat.cli import main
from fastat.config.identity import attacks_id, run_id
from fastat.config.spec import resolve
from fastat.data.store import prepared_folder
from fastat.errors import FastatError, Interrupted
from fastat.evaluation.job import Request, evaluate_file
from fastat.files import SOURCE_STORE

WARM, OWN = "warm:WarmFgsm", "my_model:build"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    guide.write_code(tmp_path)
    return tmp_path


def train(out, method=WARM, backbone=OWN, **changes):
    return fastat.train(tiny.images(), method=method, backbone=backbone, out=out, **tiny.SETTINGS | changes)


def id_of(method=WARM, backbone=OWN):
    return run_id(resolve(method, backbone, None, "custom", {}), "d")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_guides_method_is_short_and_resumes_with_its_state(here):
    assert len(guide.listing("warm.py").splitlines()) < 30
    whole = train("whole", blend="4/5")
    assert (whole.record.method, whole.record.changes["blend"]) == (WARM, 0.8)
    with at_step(4, lambda _: signal.raise_signal(signal.SIGTERM)), pytest.raises(Interrupted):
        train("broken", blend=0.8)
    train("broken", "./warm.py:WarmFgsm", blend=0.8)
    assert outcome(here / "broken") == outcome(here / "whole")
    assert outcome(train("other", blend=0).folder)["epochs"] != outcome(here / "whole")["epochs"]


def test_an_edit_changes_the_runs_of_that_file_alone_and_is_what_runs(here):
    runs = [(WARM, "small-cnn"), ("fgsm-rs", OWN), ("fgsm-rs", "small-cnn")]
    before = [id_of(*run) for run in runs]

    def changed():
        return [id_of(*run) != old for run, old in zip(runs, before, strict=True)]

    edit(here / "warm.py", "    def step(", "    # The step.\n    def step(")
    assert changed() == [False, False, False]
    edit(here / "warm.py", "= 0.5", "= 0.7")  # of the same size, within the same second
    assert changed() == [True, False, False] and resolve(WARM, OWN, None, "custom", {}).method.blend == 0.7
    edit(here / "my_model.py", "SiLU", "ReLU")
    assert changed() == [True, True, False]


@pytest.mark.parametrize(
    ("module", "statement"),
    [
        ("mine", "import shared.sizes"),
        ("mine", "from shared import sizes"),
        ("shared.mine", "from . import sizes"),
        ("shared.deep.mine", "from ..sizes import WIDTH"),
    ],
)
def test_the_files_that_it_imports_count_and_no_others(here, module, statement):
    (here / "shared/deep").mkdir(parents=True)
    (here / "shared/__init__.py").touch()
    (here / f"{module.replace('.', '/')}.py").write_text(f"{statement}\n{guide.listing('my_model.py')}")
    ids = []
    for width, unused in (1, 1), (1, 2), (2, 2):
        (here / "shared/sizes.py").write_text(f"WIDTH = {width}")
        (here / "shared/unused.py").write_text(f"OTHER = {unused}")
        ids.append(id_of(backbone=f"{module}:build"))
    assert ids[0] == ids[1] != ids[2]
    assert sys.modules["shared.sizes"].WIDTH == 2


def test_a_built_in_parent_counts(here, monkeypatch):
    (here / "child.py").write_text("from fastat.methods.fgsm import FgsmRs\nclass Child(FgsmRs): pass")
    before = id_of("child:Child"), id_of(WARM)
    monkeypatch.setattr("fastat.config.source._family_digest", lambda module: "edited")
    assert id_of("child:Child") != before[0] and id_of(WARM) == before[1]


def test_an_id_does_not_depend_on_what_the_process_has_imported(here, monkeypatch):
    edit(here / "my_model.py", "    features =", "    from fastat.models.weights import load_model\n    features =")
    before = id_of()
    monkeypatch.delitem(sys.modules, "fastat.models.weights")  # as in `fastat prune`, which goes by these ids
    assert id_of() == before


def test_a_fault_in_a_step_is_one_line_from_the_command(here, digits, monkeypatch, capfd):
    edit(here / "warm.py", "ctx.ball.uniform", "ctx.ball.unifrom")
    command = ["fastat", "train", "--data", str(digits), "--method", WARM, "--backbone", "small-cnn", "--out", "run"]
    monkeypatch.setattr(sys, "argv", command)
    with pytest.raises(SystemExit, match="1"):
        main()
    assert re.search(r"warm.py, line \d+: AttributeError: .*'unifrom'", capfd.readouterr().err)

    monkeypatch.setattr("fastat.training.train.fit", None)
    with pytest.raises(TypeError):  # a fault of fastat's own keeps its traceback
        main()


def test_a_class_in_memory_is_not_taken_for_its_edited_file(here):
    by_name = train("by name")
    stale = sys.modules["warm"].WarmFgsm
    assert outcome(train("by class", stale).folder)["epochs"] == outcome(by_name.folder)["epochs"]
    edit(here / "warm.py", "gradient, ctx.ball.eps)", "gradient, ctx.ball.eps / 2)")
    assert id_of(stale) != id_of(importlib.reload(sys.modules["warm"]).WarmFgsm)


def test_a_weight_file_runs_only_the_code_that_the_user_names(here):
    weights = train("run", "standard").last
    edit(here / "my_model.py", "from torch import nn", "from torch import nn\nopen('ran', 'w').close()")
    with pytest.raises(FastatError, match="'my_model:build', which runs only if you name it"):
        fastat.load_model(weights)
    assert not (here / "ran").exists()
    assert fastat.load_model(weights, OWN)(torch.zeros(2, *tiny.SHAPE)).shape == (2, tiny.CLASSES)
    assert (here / "ran").exists()


def test_weights_in_edited_code_reuse_no_outcome_and_say_so(here):
    write_source("cifar10", here / "photos", classes=2)
    run = fastat.train("photos", size=8, method="standard", backbone=OWN, out="run", epochs=1)
    request = Request(run.last, prepared_folder(here / "photos", SOURCE_STORE, size=8), ["fgsm"], factory=OWN)
    before = evaluate_file(request, state=here / "state")
    edit(here / "my_model.py", "SiLU", "ReLU")
    after = evaluate_file(request, state=here / "state")
    assert before.attacks["fgsm"]["id"] != after.attacks["fgsm"]["id"]
    assert ["code is not that" in " ".join(result.warnings) for result in (before, after)] == [False, True]
    with pytest.raises(FastatError, match="my_model:build changed after"):
        evaluate_file(replace(request, expect=attacks_id(parse_attacks(["fgsm"]), before.eps, None, 0)))


@pytest.mark.parametrize(
    ("code", "given", "message"),
    [
        ("", {"method": "nowhere:M"}, "there is no nowhere.py in"),
        ("", {"method": "/abs/warm.py:M"}, "expected FILE:NAME"),
        ("", {"method": "warm:Warm"}, "warm.py defines no 'Warm'"),
        ("", {"method": "warm"}, "FILE:CLASS"),
        ("", {"method": OWN}, "is not a subclass of fastat.Method"),
        ("", {"blnd": 1}, "did you mean 'blend'?"),
        ("def (", {"method": "bad:M"}, "bad.py: SyntaxError: invalid syntax (line 2)"),
        ("import nothing", {"method": "bad:M"}, "bad.py, line 2: ModuleNotFoundError"),
        ("class M(warm.Method): pass", {"method": "bad:M"}, "must define step"),
        ("class M(warm.WarmFgsm): momentum: float = 1", {"method": "bad:M"}, "'momentum' is a setting of every run"),
        ("class M(warm.WarmFgsm): rate: float", {"method": "bad:M"}, "'rate' needs a default"),
        ("class M(warm.WarmFgsm): tags: set[int] = {1}", {"method": "bad:M"}, "'tags' must be a number, text"),
        ("def f(): pass", {"backbone": "bad:f"}, "unexpected keyword argument 'num_classes'"),
        ("def f(num_classes): pass", {"backbone": "bad:f"}, "must return an nn.Module, not NoneType"),
        ("f = 3", {"backbone": "bad:f"}, "must be a function"),
        ("", {"width": 8}, "only the built-in backbones can be scaled"),
        ("", {"pretrained": True}, "has no published weights"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(here, code, given, message):
    (here / "bad.py").write_text(f"import warm\n{code}")
    with pytest.raises(FastatError, match=re.escape(message)) as refused:
        train("run", **given)
    assert "\n" not in str(refused.value) and not (here / "run").exists()


def test_a_file_cannot_take_the_name_of_another_module(here):
    (here / "warm.py").rename(here / "random.py")
    with pytest.raises(FastatError, match="rename it"):
        id_of("random:WarmFgsm")
