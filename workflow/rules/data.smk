PREPARED = layout.prepared("{data}")
preparing = job_making(PREPARED)


rule prepare:
    output:
        PREPARED,
    localrule: True  # it may download, and compute nodes often have no network
    threads: threads_of(preparing)
    params:
        command=command_of(preparing),
        log=log_of(preparing),
    shell:
        LOGGED
