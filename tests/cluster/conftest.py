import os
import shutil
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if not item.get_closest_marker("cluster"):
        return
    if not all(shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "munged")):
        pytest.skip("SLURM is not installed (Debian: slurm-wlm, munge and iproute2)")
    if os.geteuid() != 0:
        pytest.skip("the test cluster needs root")
    if Path("/etc/slurm/slurm.conf").exists():
        pytest.skip("this machine has its own SLURM, which the tests leave alone")
