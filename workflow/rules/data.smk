PREPARED = layout.prepared("{data}")
preparing = job_making(PREPARED)


rule prepare:
    output:
        PREPARED,
    log:
        "logs/prepare/{data}.log",
    threads: threads_of(preparing)
    params:
        command=command_of(preparing),
    shell:
        LOGGED
