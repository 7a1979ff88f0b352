import os
import subprocess
import sys

import pytest
from study_folder import ROOT


@pytest.mark.slow
def test_the_built_wheel_works_from_an_empty_folder(tmp_path):
    site, empty = tmp_path / "site", tmp_path / "empty"
    empty.mkdir()
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*pip, *tmp_path.glob("*.whl")], check=True)

    def python(*words):
        env = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *words], cwd=empty, env=env, text=True)

    assert python("-c", "import fastat; print(fastat.__file__)").startswith(str(site))
    for command in [
        "prepare digits --out data",
        "train --data data --method fgsm-rs --backbone small-cnn --set epochs=1 --out run",
        "evaluate run/best.safetensors --data data --attack fgsm --out result.json",
        "report result.json --out report",
    ]:
        python("-m", "fastat", *command.split())
    assert "fgsm-rs" in (empty / "report/report.html").read_text()
