from snakemake.settings.enums import Quietness
from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/select.smk"
include: "workflow/rules/import.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"


# With no target: the studies under `run:` in params.yaml, and their headline figures for DVC.
rule all:
    default_target: True
    input:
        lambda wildcards: session.needs(session.chosen),
    localrule: True
    params:
        command=report_command(session.chosen) + ["--headlines"] * session.headlines,
    shell:
        "{params.command:q}"


onstart:
    if workflow.non_local_exec:  # the default profile's `quiet: rules` would hide why SLURM refuses a job
        workflow.output_settings.quiet.discard(Quietness.RULES)
    session.start(job.output[0] for job in workflow.dag.needrun_jobs() if not job.is_local)


onsuccess:
    session.finish()
    session.confirm()


onerror:
    session.finish()
