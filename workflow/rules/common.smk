# params.yaml is read and checked here. Each rule then looks its job up by the hash in its output's path.
from fastat.workflow import layout
from fastat.workflow.session import FASTAT, InJob, Session

session = Session(config) if workflow.is_main_process else InJob()


wildcard_constraints:
    data="[^/]+",
    run="[^/]+",
    evaluation="[^/]+",


def job_making(outputs):
    return lambda wildcards: session.job(outputs[0].format(**wildcards))


def inputs_of(job):
    return lambda wildcards: job(wildcards).inputs


def command_of(job):
    return lambda wildcards: [*FASTAT, job(wildcards).rule, *job(wildcards).args]


def threads_of(job):
    """A heavy job has the machine to itself, so that the time it reports is its own."""
    return lambda wildcards: 1 if job(wildcards).light else workflow.cores


# Appended, so that the log of a resumed job is whole. What a job says is also shown as it happens.
LOGGED = "{params.command:q} 2>&1 | tee -a {log:q}"
