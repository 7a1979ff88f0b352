PUBLISHED = layout.published("{run}")
selecting = job_making(PUBLISHED)


rule select:
    input:
        inputs_of(selecting),
    output:
        PUBLISHED,
    log:
        "logs/select/{run}.log",
    localrule: True
    params:
        command=command_of(selecting),
    shell:
        LOGGED
