# params.yaml is read and checked here. Each rule then looks its job up by the hash in its output's path.
from fastat.workflow import launch, layout
from fastat.workflow.jobs import RESOURCES

if workflow.is_main_process:
    from fastat.workflow.session import Session

    session = Session(config, dry_run=workflow.output_settings.dryrun)
    # What a job says is also shown as it happens. On Ctrl-C, tee stays until the job has saved.
    RUN = "{params.command:q} 2>&1 | tee -i -a {params.log:q}"
else:
    from fastat.workflow.in_job import InJob

    session = InJob()
    # No shell and no pipe: SLURM's SIGTERM would end them, and the job with them, before it has saved.
    RUN = "exec {params.command:q} >> {params.log:q} 2>&1"

# No rule declares a `log:`. Snakemake would delete it before each attempt, and the log of a resumed job must be whole.
LOGGED = 'export FASTAT_JOB_LOG={params.log:q}; mkdir -p "$(dirname "$FASTAT_JOB_LOG")"; ' + RUN


wildcard_constraints:
    data="[^/]+",
    run="[^/]+",
    evaluation="[^/]+",
    part="[^/]+",


def job_making(outputs):
    return lambda wildcards: session.job(outputs[0].format(**wildcards))


def inputs_of(job):
    return lambda wildcards: job(wildcards).inputs


def command_of(job):
    return lambda wildcards: launch.command(job(wildcards))


def log_of(job):
    return lambda wildcards: job(wildcards).log


def threads_of(job):
    return lambda wildcards: job(wildcards).threads or workflow.cores


def resources_of(job):
    """Snakemake wants a function for each resource, and leaves out those that return None."""

    def resource(name):
        return lambda wildcards: job(wildcards).allocation.resources.get(name)

    return {name: resource(name) for name in RESOURCES if "site" in config}
