"""Two study folders on one real SLURM, and what is done to their jobs. All of it happens side by side."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import torch
from generated import picture, save
from study_folder import TINY, StudyFolder

from .slurm import PATIENCE, set_site, wait_for

LONG = TINY["set"] | {"epochs": 200}
PAIRED = TINY["set"] | {"epochs": 40}
OVERFITTED = TINY["set"] | {"epochs": 10, "lr": 0.01, "batch_size": 4, "val_size": 4, "crop": 0}
ATTACKS = ["pgd-10x3", "pgd-20x2", "pgd-40", "cw"]
FIGURES = {"attacks": [], "table": False, "figures": ["curves"]}

# The names of the runs begin with these.
HARRIED, TWO_RANKS, DIVERGING = (f"digits-small-cnn-{method}-" for method in ("fgsm-rs", "fgsm-at", "standard"))
ON_GPUS = "digits-wrn-34-10-"


class Scenarios:
    def __init__(self, cluster, root):
        self.cluster = cluster
        self.rough, self.edited = self._rough(root / "rough"), self._edited(root / "edited")
        for name, state in ("rough", "DOWN"), ("edited", "DOWN"), ("gpus", "DOWN"), ("spare", "UP"):
            cluster.add_partition(name, state)
        self.pool = ThreadPoolExecutor(8)
        self.rough_output = self.pool.submit(self.workflow, self.rough, "snakemake", fails=True)
        self.preempted = self.pool.submit(self._preempt)
        self.harried = self.pool.submit(self._harry)
        self.warned = self.pool.submit(self._warn)
        self.sharded = self.pool.submit(self._cancel_shard)
        self.first_repro = self.pool.submit(self.workflow, self.edited, "dvc", "repro", fails=True)
        self.edits = self.pool.submit(self._edit)

    def _rough(self, path):
        """Runs that are interrupted or fail, and a sharded evaluation, all in one call of Snakemake."""
        rng = np.random.default_rng(0)
        for split, count in ("train", 40), ("test", 200):
            for number in range(count):  # colours say little about classes, so that outcomes are mixed
                image = picture(number, (72, 72), rng)
                save(image, path / "pictures" / split / f"class{number % 2}" / f"{number}.png")
        rows = [{"method": "fgsm-rs", "set": LONG}, {"method": "fgsm-at", "set": PAIRED}]
        failing = [{"method": "standard", "set": {"lr": 1e30}}]
        if not torch.cuda.is_available():
            failing.append({"method": "pgd-at", "backbone": "wrn-34-10", "set": {"width": 64, "epochs": 10_000}})
        own = {"data": "own", "checkpoints": ["last"], "test_images": 200, "attacks": ATTACKS, "set": OVERFITTED}
        studies = {
            "interrupted": TINY | FIGURES | {"methods": rows},
            "failing": TINY | FIGURES | {"methods": failing},
            "sharded": TINY | own,
        }
        folder = StudyFolder(path).configure({"run": list(studies), "studies": studies, "sources": {"own": "pictures"}})
        ranks = {f"{TWO_RANKS}*": 2, f"{ON_GPUS}*": 2}
        set_site(folder, cpu_partition="rough", gpu_partition="gpus", ranks=ranks, shard_minutes=1e-9)
        return folder

    def _edited(self, path):
        """A miniature study under DVC."""
        folder = StudyFolder(path)
        self._configure(folder, lr=0.1)
        set_site(folder, cpu_partition="edited")
        folder.run("git", "init")
        return folder

    def _configure(self, folder, lr):
        folder.configure({"miniature": True}, methods=["fgsm-mep", {"method": "fgsm-rs", "set": {"lr": lr}}])

    def workflow(self, folder, *command, fails=False):
        profile = folder.path / "cluster/slurm/config.yaml"
        if "init-seconds" not in profile.read_text():
            profile.write_text(profile.read_text() + "slurm-init-seconds-before-status-checks: 2\n")
        inside = [*self.cluster.inside(folder.path), "SNAKEMAKE_PROFILE=cluster/slurm"]
        return folder.run(*inside, *command, fails=fails, timeout=PATIENCE)

    def jobs(self, folder, *words):
        return self.cluster.jobs(f"WorkDir={folder.path}", *words)

    def log(self, run):
        return "".join(path.read_text() for path in self.rough.files(f"logs/train/{run}*.log"))

    def _wait(self, condition, what, every=0.5, workflow=None):
        """Like `wait_for`, but it gives up when the workflow has ended."""
        workflow = workflow or self.rough_output

        def checked():
            assert not workflow.done(), f"the workflow ended before {what}:\n{workflow.result()}"
            return condition()

        return wait_for(checked, what, every)

    def _freeze(self, progress, *words):
        """Pause a job once it has advanced, so that it cannot finish first. SLURM wakes what it ends."""
        before = progress()
        self._wait(lambda: progress() > before, f"progress of {words}", every=0.02)
        workers = [pid for pid in self.cluster.processes(*words) if b"torch.distributed.run" not in _command(pid)]
        assert workers
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        return workers

    def _freeze_training(self, run):
        """Returns its job's id and its processes."""
        workers = self._freeze(lambda: self.log(run).count("\nepoch "), "-m fastat train", run)
        return self.jobs(self.rough, run)[-1]["JobId"], workers

    def _wait_until_gone(self, workers):
        self._wait(lambda: not set(workers) & set(self.cluster.processes()), "a job's end")

    def _preempt(self):
        """An urgent job takes the whole node, so the other jobs are let in only afterwards."""
        queued = self._wait(lambda: self.jobs(self.rough, HARRIED), "a queued job")
        self.cluster.update(JobId=queued[0]["JobId"], Partition="spare")
        self._freeze_training(HARRIED)
        self.cluster.run("srun", "--partition=urgent", "--exclusive", "true")
        for name in "rough", "gpus":
            self.cluster.update(PartitionName=name, State="UP")

    def _harry(self):
        self.preempted.result()
        for stop in self._expire, self._cancel, self._expire:
            job, workers = self._freeze_training(HARRIED)
            stop(job)
            self._wait_until_gone(workers)

    def _expire(self, job):
        """With any time left, SLURM's warning could come first, and the job would end by itself."""

        def accepted():  # an end in the past is refused, as when the second has just turned
            with suppress(CalledProcessError):
                self.cluster.update(JobId=job, EndTime="now")
                return True

        self._wait(accepted, "a time limit")

    def _cancel(self, job):
        self.cluster.run("scancel", job)

    def _warn(self):
        """Bring the time limit so near that SLURM warns, and wake the ranks when torchrun has passed that on."""
        job, workers = self._freeze_training(TWO_RANKS)
        self.cluster.update(JobId=job, EndTime="now+290")
        self._wait(lambda: all(_pending(pid, signal.SIGURG) for pid in workers), "the warning")
        for pid in workers:
            os.kill(pid, signal.SIGCONT)

    def _cancel_shard(self):
        def chunks():
            return len(self.rough.files("state/outcomes/**/[02].json"))

        for _ in range(2):
            workers = self._freeze(chunks, "-m fastat evaluate", "--shard 1/2")
            self._cancel(self.jobs(self.rough, "1-of-2")[-1]["JobId"])
            self._wait_until_gone(workers)

    def _edit(self):
        """Break params.yaml while trainings are queued, and change a rate while evaluations are."""
        folder, seen = self.edited, {}

        def wait(rule, condition):
            def reached():
                return sum(map(condition, self.jobs(folder, f"rule_{rule}_"))) == 2

            self._wait(reached, f"two {rule} jobs", workflow=self.first_repro)

        wait("train", lambda job: job["JobState"] == "PENDING")
        (folder.path / "params.yaml").write_text("studies: [")
        self.preempted.result()
        for job in self.jobs(folder):
            self.cluster.update(JobId=job["JobId"], Partition="spare")
        wait("evaluate", lambda job: job["JobState"] == "PENDING")
        self._configure(folder, lr=0.05)
        self.cluster.update(PartitionName="edited", State="UP")
        seen["first"] = self.first_repro.result()
        seen["left"] = folder.files("results/tiny") + folder.files("dvc.lock")
        seen["jobs"] = [self.jobs(folder)]
        for _ in range(2):
            self.workflow(folder, "dvc", "repro")
            seen["jobs"].append(self.jobs(folder))
        return seen


def _command(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _pending(pid, number):
    mask = re.search(r"ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1
