"""What the Snakefile calls."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastat.errors import FastatError
from fastat.formats.study import Manifest
from fastat.progress import report_error
from fastat.reporting.build import CURVES_FILE, REPORT_FILE, STUDY_FILE
from fastat.workflow import layout
from fastat.workflow.jobs import Job, job_file

FASTAT = [sys.executable, "-m", "fastat"]  # the one beside Snakemake, whatever is on the PATH


@contextmanager
def _plainly() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except FastatError as error:
        report_error(error)
        sys.stderr.flush()
        os._exit(1)


class InJob:
    """The Snakefile is read again inside each cluster job. There it only looks the job up, and reads no params.yaml."""

    chosen: Sequence[str] = ()

    def targets(self) -> dict[str, list[str]]:
        return {}

    def job(self, output: str) -> Job:
        return Job.read(job_file(output))


class Session:
    """One call of Snakemake. `overrides` is its --config."""

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        from fastat.workflow.plan import Plan  # these import torch, which InJob does without
        from fastat.workflow.studies import Experiment

        with _plainly():
            self.plan = Plan(Experiment(overrides))
        self.chosen = self.plan.experiment.chosen
        self._tracker: subprocess.Popen[bytes] | None = None

    def targets(self) -> dict[str, list[str]]:
        """The studies that each target builds."""
        experiment = self.plan.experiment
        papers = {name: experiment.studies[name].source for name in experiment.papers}
        return {
            "all_tables": [name for name, study in papers.items() if study.table],
            "all_figures": [name for name, study in papers.items() if study.figures],
        } | {name: [name] for name in experiment.studies}

    def needs(self, studies: Sequence[str]) -> list[str]:
        with _plainly():
            return list(dict.fromkeys(file for name in studies for file in self.plan.files(name)))

    def job(self, output: str) -> Job:
        for name in self.plan.experiment.studies:
            if output not in self.plan.jobs:  # a file was named as the target
                self.needs([name])
        with _plainly():
            if output not in self.plan.jobs:
                raise FastatError(f"no study makes {output}")
        return self.plan.jobs[output]

    def start(self) -> None:
        """Fix what this call will do, withdraw reports that no longer hold, and start mirroring into MLflow."""
        for output, job in self.plan.jobs.items():
            if not job.done:
                job.write(job_file(output))
        wanted = list(self.plan.manifests)
        for name in wanted:
            self.plan.manifests[name].write(layout.manifest(name))
        self._withdraw_reports()
        for folder in layout.DATA, layout.RUNS:  # DVC expects both
            folder.mkdir(exist_ok=True)
        self._tracker = subprocess.Popen([*FASTAT, "sync", "--follow", *wanted], stdin=subprocess.PIPE)

    def finish(self) -> None:
        """Have the mirror make its last pass. It ends by itself, too, if Snakemake is killed."""
        if self._tracker:
            self._tracker.communicate()

    def _withdraw_reports(self) -> None:
        """Even if this call fails, no table is left that params.yaml or the runs have outdated."""
        for path in layout.RESULTS.glob(f"*/{STUDY_FILE}"):
            if not self._holds(Manifest.read(path)):
                shutil.rmtree(path.parent)
                for joint in layout.RESULTS / REPORT_FILE, layout.RESULTS / CURVES_FILE:
                    joint.unlink(missing_ok=True)

    def _holds(self, built: Manifest) -> bool:
        try:
            current = built.name in self.plan.experiment.studies and self.plan.study(built.name) == built
        except FastatError:  # its source is gone
            return False
        return current and all(Path(file).exists() for file in self.plan.files(built.name))
