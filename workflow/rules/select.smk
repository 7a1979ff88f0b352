PUBLISHED = layout.published("{run}")
selecting = job_making(PUBLISHED)


rule select:
    input:
        inputs_of(selecting),
    output:
        PUBLISHED,
    localrule: True
    params:
        command=command_of(selecting),
        log=log_of(selecting),
    shell:
        LOGGED
