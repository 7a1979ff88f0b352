# A target for each study, and for `all_tables` and `all_figures`.
# They declare no output, so they always run: a table at a fixed path could otherwise go stale.
def report_command(studies):
    return [*launch.FASTAT, "report", *(f"--study={name}" for name in studies)]


for target, studies in session.targets().items():

    rule:
        name:
            target
        input:
            lambda wildcards, studies=studies: session.needs(studies),
        localrule: True
        params:
            command=report_command(studies),
        shell:
            "{params.command:q}"
