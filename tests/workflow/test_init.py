"""`fastat init`: what it makes, what it keeps, and what an upgrade does."""

import os
import shutil
import subprocess

import pytest
from study_folder import ROOT

from fastat.errors import FastatError
from fastat.workflow import scaffold


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True)


def test_a_new_folder_has_the_checkouts_workflow(tmp_path):
    folder = tmp_path / "new/my études"
    assert scaffold.init(folder) == scaffold.init(folder) == []
    names = "Snakefile", "params.yaml", "dvc.yaml", ".gitignore", ".dvc/config", "workflow", "profiles", "cluster"
    originals = [path for name in names for path in (ROOT / name, *(ROOT / name).rglob("*")) if path.is_file()]
    for original in originals:
        made = folder / original.relative_to(ROOT)
        assert not made.is_symlink() and made.read_bytes() == original.read_bytes()
        assert os.access(made, os.X_OK) == os.access(original, os.X_OK)
    assert "analytics = false" in (folder / ".dvc/config").read_text()
    assert git(folder, "rev-parse", "--show-toplevel").strip() == str(folder)


@pytest.mark.parametrize(("ignored", "own_repository"), [("", False), ("/study", True)])
def test_an_enclosing_repository_is_used_if_it_can_track_the_folder(tmp_path, ignored, own_repository):
    git(tmp_path, "init", "-q")
    (tmp_path / ".gitignore").write_text(ignored)
    scaffold.init(tmp_path / "study")
    assert (tmp_path / "study/.git").exists() == own_repository


def test_the_users_files_are_kept_and_named(tmp_path):
    for name in ".gitignore", "Snakefile", "params.yaml":
        (tmp_path / name).write_text("# mine\n")
    lines = scaffold.init(tmp_path)
    for name, line in zip(("Snakefile", ".gitignore", "params.yaml"), lines, strict=True):
        assert (tmp_path / name).read_text() == "# mine\n" and line.startswith(f"kept your {tmp_path / name}")
        assert (ROOT / name).samefile(line.partition("own is ")[2])
    assert scaffold.init(tmp_path) == [] and (tmp_path / "Snakefile").read_text() == "# mine\n"


def test_a_file_in_the_way_stops_it_before_it_writes(tmp_path):
    (tmp_path / "workflow").write_text("mine")
    with pytest.raises(FastatError, match="workflow is in the way"):
        scaffold.init(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["workflow"]


def test_after_an_upgrade_the_old_workflow_is_refused_until_init_updates_it(folder, tmp_path, monkeypatch):
    edited, untouched = "workflow/rules/train.smk", "workflow/rules/select.smk"
    (folder.path / edited).write_text("# mine\n")
    scaffold.require_current()

    newer = shutil.copytree(scaffold.TEMPLATE, tmp_path / "newer")
    for name in edited, untouched, "params.yaml":
        (newer / name).write_text("# newer\n")
    monkeypatch.setattr(scaffold, "TEMPLATE", newer)
    with pytest.raises(FastatError, match="`fastat init \\.` updates it"):
        scaffold.require_current()
    assert [line.split()[0] for line in scaffold.init(folder.path)] == ["updated", "kept"]
    scaffold.require_current()
    assert [(folder.path / name).read_text() for name in (edited, untouched)] == ["# mine\n", "# newer\n"]
    assert (folder.path / "params.yaml").read_bytes() == (ROOT / "params.yaml").read_bytes()
