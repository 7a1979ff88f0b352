"""What a training run records."""

from pathlib import Path
from typing import Any, Literal

from fastat.formats.base import Document, Record
from fastat.formats.dataset import DataRef

RUN_FILE = "run.json"
METRICS_FILE = "metrics.jsonl"
CHECKS_FILE = "checks.jsonl"
SELECTION_FILE = "selection.json"
LOCK_FILE = ".lock"
RESULTS_FOLDER = "evaluations"


def candidate_path(folder: Path, name: str) -> Path:
    """Where a finished run leaves a checkpoint for selection to publish."""
    return folder / "candidates" / f"{name}.safetensors"


class Cost(Record):
    """Wall-clock seconds, and the number of images sent through the model each way, over all ranks."""

    seconds: float = 0.0
    forward: int = 0
    backward: int = 0


class Epoch(Document):
    """One line of metrics.jsonl. Accuracies and rates are fractions."""

    KIND = "epoch record"

    epoch: int  # from 1
    step: int  # batches done since the start
    time: float  # Unix time
    lr: float
    eps: float  # the training radius
    loss: float
    attack_success: float  # share of the training examples that the model misclassified
    delta_l2: float  # mean L2 norm of their perturbations
    val_clean: float
    val_pgd10: float
    selectable: bool  # whether this epoch may be chosen as best
    training: Cost  # the method's steps
    detector: Cost  # validation that the method itself asks for: part of its training time
    validation: Cost  # all other validation
    save_seconds: float
    compile_seconds: float = 0.0  # compiling and capturing steps on a GPU
    averaged: bool = False  # whether val_clean and val_pgd10 are of the averaged weights
    unaveraged_clean: float | None = None  # beside those, with select_from=both
    unaveraged_pgd10: float | None = None


class Check(Document):
    """One line of checks.jsonl: accuracy on one random validation batch, within an epoch. Never averaged."""

    KIND = "check record"

    step: int
    time: float
    by: Literal["detector", "monitor"]
    images: int
    eps: float
    clean: float
    pgd10: float
    fgsm: float | None  # the monitor alone measures it
    phase: str  # what the method did in the step before, such as "fgsm" or "pgd" for FastAdv+; "" if it never varies


class Event(Record):
    kind: Literal["collapse", "recovery"]
    step: int
    epoch: int
    accuracy: float  # validation PGD-10 at the event
    peak: float  # and its highest value before


class Rollback(Record):
    """The method returned to earlier weights. The schedule went on."""

    step: int
    to_step: int


class Hardware(Record):
    device: Literal["cpu", "cuda"]
    precision: Literal["fp32", "bf16", "fp16"]
    ranks: int
    names: list[str]  # every processor that the run has used, such as "NVIDIA H100" or "AMD EPYC, 2 threads"


class Candidate(Record):
    """A checkpoint that training kept."""

    epoch: int
    step: int
    split: Literal["validation", "test"]
    images: int
    score: float  # PGD-10 accuracy on those images
    averaged: bool = False  # whether it holds the running average of the weights


class RunRecord(Document):
    KIND = "run record"

    id: str
    code: str  # a digest of the code that the id hashes
    method: str
    backbone: str
    recipe: str
    settings: dict[str, Any]  # all of them, resolved, the method's included
    changes: dict[str, Any]  # those that differ from the recipe and the method's defaults
    data: DataRef
    train_images: int
    hardware: Hardware
    version: str
    torch_version: str
    commit: str | None  # of the working folder; "-dirty" follows it if tracked files were edited
    started: float
    steps_per_epoch: int
    total_steps: int
    step: int = 0  # the last one saved
    finished: bool = False
    train_seconds: float = 0.0  # steps and detector; validation, saving and compilation are apart
    compile_seconds: float = 0.0
    compiled: Literal["eager", "graphs", "full"] = "eager"  # what the `compile` setting came to, at the latest start
    events: list[Event] = []
    rollbacks: list[Rollback] = []
    candidates: dict[str, Candidate] = {}  # "best", "last", and "recovered" after a first recovery

    @property
    def collapse(self) -> Event | None:
        """The collapse from which the run has not recovered, if any."""
        return self.events[-1] if self.events and self.events[-1].kind == "collapse" else None


class Checkpoint(Candidate):
    """A published candidate."""

    name: str
    digest: str  # of its tensors


class Selection(Document):
    KIND = "selection"

    run: str
    checkpoints: dict[str, Checkpoint]
