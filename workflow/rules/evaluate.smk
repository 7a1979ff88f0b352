RESULT = [layout.result("{run}", "{evaluation}")]
evaluating = job_making(RESULT)


rule evaluate:
    input:
        inputs_of(evaluating),
    output:
        RESULT,
    threads: threads_of(evaluating)
    resources:
        **resources_of(evaluating),
    params:
        command=command_of(evaluating),
        log=log_of(evaluating),
    shell:
        LOGGED


# On a cluster, a long evaluation is split by images. `evaluate` then gathers the shards' outcomes.
SHARD = [layout.shard("{run}", "{evaluation}", "{part}")]
sharding = job_making(SHARD)


rule evaluate_shard:
    input:
        inputs_of(sharding),
    output:
        touch(SHARD[0]),
    threads: threads_of(sharding)
    resources:
        **resources_of(sharding),
    params:
        command=command_of(sharding),
        log=log_of(sharding),
    shell:
        LOGGED
