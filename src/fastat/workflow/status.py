"""`fastat status`: what is done, running, failed and left."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fastat.formats.run import RUN_FILE, RunRecord
from fastat.workflow import layout
from fastat.workflow.attempts import standing
from fastat.workflow.jobs import Job
from fastat.workflow.plan import Plan

STATES = ("done", "running", "failed", "left")
COUNTED = {"train": "trainings", "import": "imports", "evaluate": "evaluations"}


def status_lines(plan: Plan, studies: list[str]) -> Iterator[str]:
    """Counts for each study, and then a line for each job that is running, has failed or is partly done."""
    details: dict[str, str] = {}
    width = max(map(len, studies)) + 2
    yield " " * (width + 12) + "".join(f"{state:>9}" for state in STATES)
    for name in studies:
        counts: Counter[tuple[str, str]] = Counter()
        for job in plan.jobs_of(name):
            state, detail = _state(plan, job)
            counts[job.rule, state] += 1
            if detail:
                details[job.makes[0]] = detail
        if reason := plan.study(name).left_out:
            yield f"{name:{width}}left out: {reason}"
        for position, rule in enumerate(rule for rule in COUNTED if any(counts[rule, s] for s in STATES)):
            numbers = "".join(f"{counts[rule, state]:9}" for state in STATES)
            yield f"{name * (position == 0):{width}}{COUNTED[rule]:12}{numbers}"
    if details:
        yield ""
        yield from sorted(details.values())


def _state(plan: Plan, job: Job) -> tuple[str, str]:
    # A run that DVC pulled is done, although it was never trained here.
    run = Path(job.makes[0]).parent.name
    if job.done or (job.rule == "train" and plan.jobs[layout.published(run)[0]].done):
        return "done", ""
    log = Path(job.log)
    name = log.relative_to(layout.LOGS / job.rule).with_suffix("")
    shards = (layout.LOGS / "evaluate_shard" / name).glob("*.log") if job.rule == "evaluate" else ()
    attempts = [(*standing(path), path) for path in (log, *shards)]
    state, reason, log = min(attempts, key=lambda one: STATES.index(one[0]))
    saved = _saved(job)
    if state == "left":
        return state, saved and f"stopped  {job.rule} {name}{saved}"
    return state, f"{state:8} {job.rule} {name}{saved}{reason and ': '}{reason}\n         log: {log}"


def _saved(job: Job) -> str:
    if job.rule != "train" or job.state is None or not Path(job.state, RUN_FILE).exists():
        return ""
    run = RunRecord.read(Path(job.state, RUN_FILE))
    return f", saved at step {run.step:,} of {run.total_steps:,}"
