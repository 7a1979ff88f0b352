"""What the Snakefile calls, outside cluster jobs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from fastat.errors import FastatError, within
from fastat.formats.study import Manifest
from fastat.progress import report_error
from fastat.reporting.build import CURVES_FILE, REPORT_FILE, STUDY_FILE
from fastat.reporting.headlines import withdraw_headlines
from fastat.workflow import layout
from fastat.workflow.jobs import Job, job_file
from fastat.workflow.launch import FASTAT
from fastat.workflow.plan import Plan
from fastat.workflow.restore import keep_results, restore_runs
from fastat.workflow.retries import Retries
from fastat.workflow.scaffold import require_current
from fastat.workflow.site import Site
from fastat.workflow.studies import Experiment


@contextmanager
def _plainly() -> Iterator[None]:
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except FastatError as error:
        report_error(error)
        sys.stderr.flush()
        os._exit(1)


def _fail(message: str) -> NoReturn:
    """For use once Snakemake holds its lock, which it must get to release."""
    report_error(message)
    sys.exit(1)


class Session:
    """One call of Snakemake. `config` overrides params.yaml, apart from its `site`, which a cluster's profile adds."""

    def __init__(self, config: Mapping[str, Any], *, dry_run: bool) -> None:
        self._overrides = {key: value for key, value in config.items() if key != "site"}
        with _plainly():
            require_current()
            with within("site"):
                site = Site.parse(config["site"]) if "site" in config else None
            self.plan = Plan(Experiment(self._overrides), site)
            if not dry_run:
                restore_runs(self.plan.experiment)
        self.chosen = self.plan.experiment.chosen
        # DVC takes the headline figures for those of params.yaml.
        self.headlines = not self._overrides
        self._wanted: list[str] = []
        self._tracker: subprocess.Popen[bytes] | None = None

    def targets(self) -> dict[str, list[str]]:
        return self.plan.experiment.targets()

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

    def start(self, submitted: Iterable[str]) -> None:
        """Fix what this call will do, withdraw reports that no longer hold, and start mirroring into MLflow.

        `submitted` has the first output of each job that will go to a cluster.
        """
        for output in submitted:
            if self.plan.site is None:
                _fail("a cluster needs its site.yaml: use --profile cluster/slurm, and list it in any --configfile")
            self.plan.jobs[output].write(job_file(output))
        if self.plan.site:
            Retries().install(self.job)
        self._wanted = list(self.plan.manifests)
        for name in self._wanted:
            self.plan.manifests[name].write(layout.manifest(name))
        self._withdraw_reports()
        for folder in layout.DATA, layout.RUNS:  # DVC expects both
            folder.mkdir(exist_ok=True)
        self._tracker = subprocess.Popen([*FASTAT, "sync", "--follow", *self._wanted], stdin=subprocess.PIPE)

    def finish(self) -> None:
        """Have the mirror make its last pass. It ends by itself, too, if Snakemake is killed."""
        keep_results()
        if self._tracker:
            self._tracker.communicate()

    def confirm(self) -> None:
        """Fail if an edit has outdated this call's reports. DVC would record them beside the edited params.yaml."""
        built, again = self.plan, "the finished work is kept; run the workflow again"
        try:
            edited = Experiment(self._overrides)
        except FastatError as error:
            _fail(f"{error} (edited while the workflow ran; {again})")
        self.plan = Plan(edited)
        self._withdraw_reports()
        rechosen = edited.chosen != self.chosen and self._wanted == self.chosen
        if rechosen or not all(self._current(built.manifests[name]) for name in self._wanted):
            _fail(f"{layout.PARAMS}, a study or its data was edited while the workflow ran; {again}")

    def _withdraw_reports(self) -> None:
        """Even if this call fails, no table is left that params.yaml or the runs have outdated."""
        built = {path.parent.name: Manifest.read(path) for path in layout.RESULTS.glob(f"*/{STUDY_FILE}")}
        for name in {*built, *self._wanted}:
            if name in built and self._holds(built[name]):
                continue
            if name in built:
                shutil.rmtree(layout.RESULTS / name)
                for joint in layout.RESULTS / REPORT_FILE, layout.RESULTS / CURVES_FILE:
                    joint.unlink(missing_ok=True)
            if self.headlines:
                withdraw_headlines(name, layout.HEADLINES)

    def _holds(self, built: Manifest) -> bool:
        return self._current(built) and all(Path(file).exists() for file in self.plan.files(built.name))

    def _current(self, built: Manifest) -> bool:
        try:
            return built.name in self.plan.experiment.studies and self.plan.study(built.name) == built
        except FastatError:  # its source is gone
            return False
