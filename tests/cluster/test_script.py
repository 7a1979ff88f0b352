import os
import signal
import subprocess
from pathlib import Path

import pytest

from .slurm import SCRIPT, Cluster, wait_for


def traces():
    files = sorted(path for root in ("/etc/slurm", "/run/munge", "/var/lib/slurm") for path in Path(root).rglob("*"))
    return files, Path("/proc/self/mounts").read_text().count("slurm")


@pytest.mark.cluster
@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_it_is_invisible_and_leaves_nothing(ending):
    before, cluster = traces(), Cluster()
    try:
        cluster.run("sbatch", "--output=/dev/null", "--gpus=1", "--wrap=sleep 1234")
        wait_for(lambda: cluster.processes("sleep 1234"), "the job", every=0.1)
        assert traces() == before
        listeners = [line.split()[3] for line in cluster.run("ss", "-Hltn").splitlines()]
        assert {address.partition(":")[0] for address in listeners} == {"127.0.0.1"}
        if ending:
            cluster.script.send_signal(ending)
            wait_for(lambda: not cluster.processes(), "the daemons' end", every=0.1)
    finally:
        cluster.stop()
    assert not cluster.processes()
    assert traces() == before


@pytest.mark.cluster
def test_it_refuses_where_slurm_is_set_up_and_passes_the_status_on():
    done = subprocess.run([SCRIPT, "sh", "-c", '"$0" echo ran || sinfo && exit 7', SCRIPT], capture_output=True)
    assert done.returncode == 7
    assert b"SLURM is already set up" in done.stderr
    assert b"ran" not in done.stdout
    assert b"idle" in done.stdout


def test_it_refuses_where_the_environment_names_a_slurm(tmp_path):
    env = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    done = subprocess.run([SCRIPT, "echo", "ran"], capture_output=True, env=env)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"SLURM is already set up" in done.stderr
