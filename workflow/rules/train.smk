# The only output is a marker. Snakemake deletes the outputs of a failed job, and the run's state must outlive that.
TRAINED = [layout.trained("{run}")]
training = job_making(TRAINED)


rule train:
    input:
        inputs_of(training),
    output:
        touch(TRAINED[0]),
    threads: threads_of(training)
    resources:
        **resources_of(training),
    params:
        command=command_of(training),
        log=log_of(training),
    shell:
        LOGGED
