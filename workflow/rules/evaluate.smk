RESULT = [layout.result("{run}", "{evaluation}")]
evaluating = job_making(RESULT)


rule evaluate:
    input:
        inputs_of(evaluating),
    output:
        RESULT,
    log:
        "logs/evaluate/{run}/{evaluation}.log",
    threads: threads_of(evaluating)
    params:
        command=command_of(evaluating),
    shell:
        LOGGED
