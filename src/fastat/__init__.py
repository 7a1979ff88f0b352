"""Fast adversarial training of image classifiers, and measurement of their robustness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastat.errors import FastatError

if TYPE_CHECKING:
    from fastat.data.prepared import load_split
    from fastat.evaluation.evaluate import evaluate
    from fastat.methods.toolkit.context import Batch, Context
    from fastat.methods.toolkit.method import Method, Step
    from fastat.models.weights import load_model
    from fastat.training.train import train
    from fastat.values import Number

__all__ = ["Batch", "Context", "FastatError", "Method", "Number", "Step"]
__all__ += ["evaluate", "load_model", "load_split", "train"]

# Imported on first use, so that commands which need no torch start at once.
_HOMES = {
    "evaluate": "fastat.evaluation.evaluate",
    "load_model": "fastat.models.weights",
    "load_split": "fastat.data.prepared",
    "train": "fastat.training.train",
    "Number": "fastat.values",
    **dict.fromkeys(["Batch", "Context"], "fastat.methods.toolkit.context"),
    **dict.fromkeys(["Method", "Step"], "fastat.methods.toolkit.method"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
