"""A study folder of its own for each workflow test, driven through the real commands."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from fastat.workflow.scaffold import init

ROOT = Path(__file__).parent.parent

TINY = {
    "data": "digits",
    "backbone": "small-cnn",
    "set": {"epochs": 1, "train_limit": 64, "val_size": 20, "batch_size": 32, "width": 8},
    "methods": ["fgsm-rs"],
    "checkpoints": ["best"],
    "attacks": ["fgsm"],
    "test_images": 20,
}


class StudyFolder:
    def __init__(self, path, *, copy=True):
        self.path = Path(path)
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("MLFLOW_", "SNAKEMAKE_"))}
        self.env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        self.env |= {"DVC_SITE_CACHE_DIR": str(self.path.parent / "dvc-site-cache")}
        for role in "AUTHOR", "COMMITTER":
            self.env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
        if copy:
            init(self.path)

    def configure(self, top=None, **study):
        """Write a params.yaml whose one study, `tiny`, is TINY with these keys changed."""
        params = {"run": ["tiny"], "studies": {"tiny": TINY | study}} | (top or {})
        (self.path / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
        return self

    def run(self, *command, fails=False, timeout=600, **options):
        """Run a command here, and return all that it printed."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
            **options,
        )
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    def files(self, pattern):
        return sorted(self.path.glob(pattern))

    def epochs_trained(self):
        """How many epochs all jobs in this folder have ever trained."""
        lines = [line for log in self.files("logs/train/*.log") for line in log.read_text().splitlines()]
        return sum(line.startswith("epoch ") for line in lines)
