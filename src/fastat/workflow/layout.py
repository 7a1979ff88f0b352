"""Where things lie in a study folder. Every path is relative to it."""

from pathlib import Path

from fastat.data.storage import FILES
from fastat.formats.run import CHECKS_FILE, METRICS_FILE, RESULTS_FOLDER, RUN_FILE, SELECTION_FILE
from fastat.formats.weights import IMPORTED

PARAMS = Path("params.yaml")
PAPER_STUDIES = Path("workflow/studies")
RESULTS = Path("results")
LOGS = Path("logs")
HEADLINES = Path("metrics")

# DVC versions these two.
DATA = Path("data")
RUNS = Path("runs")

# Neither Snakemake nor DVC deletes anything here, and what lies in RUNS can be restored from it.
STATE = Path("state")
TRAINING = STATE / "runs"
OUTCOMES = STATE / "outcomes"
SHARDS = STATE / "shards"
ATTEMPTS = STATE / "attempts"
JOBS = STATE / "jobs"
MANIFESTS = STATE / "studies"
SOURCE_DIGESTS = STATE / "sources"


def prepared(data: str) -> list[str]:
    return [f"{DATA}/{data}/{name}" for name in sorted(FILES)]


def trained(run: str) -> str:
    return f"{TRAINING}/{run}/finished"


def weights(run: str, checkpoint: str) -> str:
    return f"{RUNS}/{run}/{checkpoint}.safetensors"


def published(run: str) -> list[str]:
    return [*_records(run), weights(run, "best"), weights(run, "last")]


def imported(run: str) -> list[str]:
    return [*_records(run), weights(run, IMPORTED)]


def _records(run: str) -> list[str]:
    return [f"{RUNS}/{run}/{name}" for name in (SELECTION_FILE, RUN_FILE, METRICS_FILE, CHECKS_FILE)]


def result(run: str, evaluation: str) -> str:
    return f"{RUNS}/{run}/{RESULTS_FOLDER}/{evaluation}.json"


def shard(run: str, evaluation: str, part: str) -> str:
    """Marks that a part of an evaluation is among the outcomes."""
    return f"{SHARDS}/{run}/{evaluation}/{part}"


def manifest(study: str) -> Path:
    return MANIFESTS / f"{study}.json"
