# One target for the studies chosen in params.yaml (`all`), for `all_tables`, for `all_figures` and for each study.
# They declare no output, so they always run: a table at a fixed path could otherwise go stale.
for target, studies in session.targets().items():

    rule:
        name:
            target
        input:
            lambda wildcards, studies=studies: session.needs(studies),
        default_target: target == "all"
        localrule: True
        params:
            command=[*FASTAT, "report", *(f"--study={name}" for name in studies), *["--headlines"] * (target == "all")],
        shell:
            "{params.command:q}"
