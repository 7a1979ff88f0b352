"""A running cluster/test-cluster, driven from outside its namespaces."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import yaml
from study_folder import ROOT

SCRIPT = ROOT / "cluster/test-cluster"
PATIENCE = 900  # seconds; only a hang takes this long


def wait_for(condition, what, every=0.5):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return found


def set_site(folder, **values):
    path = folder.path / "cluster/slurm/site.yaml"
    path.write_text(yaml.safe_dump({"site": yaml.safe_load(path.read_text())["site"] | values}, sort_keys=False))


class Cluster:
    def __init__(self):
        """It lasts until its standard input closes, so it cannot outlive the tests."""
        command = [SCRIPT, "sh", "-c", "readlink /proc/self/ns/pid; exec cat"]
        self.script = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.namespace = self.script.stdout.readline().strip()
        assert self.namespace.startswith("pid:"), "the test cluster did not start"
        self.member = min(self.processes())

    def stop(self):
        self.script.communicate()

    def processes(self, *words):
        """The ids of its live processes whose command line has all these words."""
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(path / "ns/pid") == self.namespace:  # noqa: PTH115
                    line = (path / "cmdline").read_text().replace("\0", " ")
                    found += [int(path.name)] * bool(line and all(word in line for word in words))
        return found

    def inside(self, folder="/"):
        """What to put before a command."""
        return ["nsenter", f"--target={self.member}", "--mount", "--net", "--pid", "env", f"--chdir={folder}"]

    def run(self, *command):
        return subprocess.check_output([*self.inside(), *command], text=True, timeout=PATIENCE)

    def jobs(self, *words):
        """What SLURM knows of each job, past or present, whose record has all these words; oldest first."""
        lines = self.run("scontrol", "--oneliner", "show", "job").splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if all(word in line for word in words)]
        return sorted(jobs, key=lambda job: int(job["JobId"]))

    def update(self, **values):
        self.run("scontrol", "update", *(f"{key}={value}" for key, value in values.items()))

    def add_partition(self, name, state):
        """Jobs wait in it for as long as it is DOWN."""
        self.run("scontrol", "create", f"PartitionName={name}", "Nodes=ALL", f"State={state}")
