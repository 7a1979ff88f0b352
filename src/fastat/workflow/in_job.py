"""What the Snakefile calls inside a cluster job. It is read twice more there, so this imports little."""

from collections.abc import Sequence

from fastat.workflow.jobs import Job, job_file


class InJob:
    """It looks the job up, and reads no params.yaml: an edit cannot reach a job that is already queued."""

    chosen: Sequence[str] = ()
    headlines = False

    def targets(self) -> dict[str, list[str]]:
        return {}

    def job(self, output: str) -> Job:
        return Job.read(job_file(output))
