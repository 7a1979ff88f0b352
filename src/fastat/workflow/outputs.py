"""The report and the MLflow mirror, from the manifests that the workflow wrote at its start."""

import select
import sys
from collections.abc import Sequence
from contextlib import suppress

from filelock import FileLock

from fastat.errors import FastatError, known
from fastat.formats.study import Manifest
from fastat.progress import console
from fastat.workflow import layout

FOLLOW_SECONDS = 30


def planned(studies: Sequence[str]) -> list[Manifest]:
    names = [path.stem for path in layout.MANIFESTS.glob("*.json")]
    return [Manifest.read(layout.manifest(known("built study", name, names))) for name in studies]


def report_studies(studies: Sequence[str], *, headlines: bool) -> None:
    """Build and print these studies. The HTML page also keeps those that were built before and still hold."""
    from fastat.reporting.build import STUDY_FILE, build_report

    wanted = {manifest.name: manifest for manifest in planned(studies)}
    with FileLock(layout.STATE / "report.lock"):  # two targets may finish together
        earlier = map(Manifest.read, sorted(layout.RESULTS.glob(f"*/{STUDY_FILE}")))
        manifests = wanted | {manifest.name: manifest for manifest in earlier if manifest.name not in wanted}
        metrics = layout.HEADLINES if headlines else None
        build_report(list(manifests.values()), layout.RESULTS, show=wanted, metrics=metrics)


def follow(studies: Sequence[str]) -> None:
    """Mirror at intervals, and once more when standard input closes. A failure never fails the workflow."""
    from fastat.reporting.mirror import mirror

    manifests = planned(studies)
    while not select.select([sys.stdin], [], [], FOLLOW_SECONDS)[0]:
        with suppress(FastatError):
            mirror(manifests)
    try:
        mirror(manifests)
    except FastatError as error:
        console.print(f"MLflow is not up to date: {error}")
