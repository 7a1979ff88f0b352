"""A cluster job is submitted again for as long as its saved work advances."""

from collections.abc import Callable
from typing import Any

from fastat.progress import console
from fastat.workflow.jobs import Job


class Retries:
    """Counts a job's attempts from the last one that saved new work, instead of from its first."""

    def __init__(self) -> None:
        self._best: dict[str, tuple[int, int]] = {}  # by output: the most work seen, and the attempt that reached it

    def last_advance(self, job: Job, attempt: int) -> int:
        """Call this when an attempt has failed. It returns 0 if none has saved anything."""
        output, saved = job.makes[0], job.saved()
        if saved > self._best.setdefault(output, (0, 0))[0]:
            self._best[output] = saved, attempt
        return self._best[output][1]

    def install(self, job_of: Callable[[str], Job]) -> None:
        """Snakemake has no hook for this. Its scheduler reads `restart_times` once after each failure."""
        from snakemake.jobs import Job as Scheduled

        def restart_times(failed: Any) -> int:
            if failed.is_local:
                return failed.rule.restart_times
            job = job_of(failed.output[0])
            earned = self.last_advance(job, failed.attempt)
            outcome = "stopped with new work saved" if earned == failed.attempt else "failed"
            console.print(f"job {failed.jobid} ({job.rule}) {outcome}; see {job.log}")
            return earned + failed.rule.restart_times

        Scheduled.restart_times = property(restart_times)
