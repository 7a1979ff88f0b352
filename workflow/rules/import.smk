# Weights that were trained elsewhere become a run without training or selection.
IMPORTED = layout.imported("{run}")
importing = job_making(IMPORTED)


ruleorder: import_weights > select


rule import_weights:
    input:
        inputs_of(importing),
    output:
        IMPORTED,
    wildcard_constraints:
        run="[^/]+-imported-[0-9a-f]+",
    threads: threads_of(importing)
    resources:
        **resources_of(importing),
    params:
        command=command_of(importing),
        log=log_of(importing),
    shell:
        LOGGED
