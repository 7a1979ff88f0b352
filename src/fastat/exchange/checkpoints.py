"""Finding the tensors in someone else's checkpoint, without running any code from it."""

import pickle
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from fastat.errors import FastatError, known
from fastat.exchange.names import unwrapped
from fastat.formats.weights import METADATA_KEY, WeightsHeader

STATED = ("mean", "std", "preact", "width")  # what a file may say of its model
EXPORT_MARK = "exported_by"

# Training scripts often save a score beside the weights, as a NumPy number.
_NUMBERS: list[Any] = [
    np.dtype,
    *(getattr(np.dtypes, name) for name in np.dtypes.__all__ if re.match("Int|Float", name)),
]
_NUMBERS += [(np.float64().__reduce__()[0], f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]


@dataclass
class Contents:
    tensors: dict[str, Tensor]
    stated: dict[str, Any] = field(default_factory=dict)  # some of STATED


def read_checkpoint(path: Path, key: str | None) -> Contents:
    """`key` chooses among several models in one file."""
    saved, stated = _load(path)
    if isinstance(saved, Mapping) and saved.get(EXPORT_MARK) == "fastat":
        stated = {name: saved[name] for name in STATED}
    if _is_state_dict(saved):
        if key is not None:
            raise FastatError(f"it holds one bare model, so there is no key '{key}' to choose")
        return Contents(dict(saved), stated)
    models = (
        {str(name): one for name, one in saved.items() if _is_state_dict(one)} if isinstance(saved, Mapping) else {}
    )
    if not models:
        raise FastatError("it holds no state dict")
    if key is None and len(models) > 1:
        raise FastatError(f"it holds several models; choose one as `key`: {', '.join(models)}")
    return Contents(dict(models[known("key", key, models) if key else next(iter(models))]), stated)


def network_of(contents: Contents, wanted: Collection[str]) -> Contents:
    """Without wrappers, and with any normalisation layer taken out. `wanted` names the backbone's tensors."""
    tensors, stated = unwrapped(contents.tensors, wanted), contents.stated
    for mean, std, prefix in ("0.mean", "0.std", "1."), ("mu", "sigma", ""):  # Kim's and RobustBench's
        if {mean, std} <= tensors.keys() and mean not in wanted:
            stated = stated | {"mean": tensors[mean].flatten().tolist(), "std": tensors[std].flatten().tolist()}
            rest = {name.removeprefix(prefix): one for name, one in tensors.items() if name not in (mean, std)}
            tensors = unwrapped(rest, wanted)
    return Contents(tensors, stated)


def _load(path: Path) -> tuple[Any, dict[str, Any]]:
    if not path.is_file():
        raise FastatError("no such file")
    try:
        if path.suffix != ".safetensors":
            with torch.serialization.safe_globals(_NUMBERS):
                return torch.load(path, map_location="cpu", weights_only=True), {}
        with safe_open(path, framework="pt") as file:
            ours = METADATA_KEY in (file.metadata() or {})
        return load_file(path), WeightsHeader.read(path).architecture.model_dump(include=set(STATED)) if ours else {}
    except (FastatError, PermissionError):
        raise
    except Exception as error:  # a damaged pickle can raise anything
        if isinstance(error, pickle.UnpicklingError) and (named := re.search(r"GLOBAL (\S+)", str(error))):
            raise FastatError(
                f"loading it would run {named[1]}; where you trust it, save its state_dict() alone and import that"
            ) from None
        raise FastatError("it is damaged, or no PyTorch or safetensors checkpoint") from None


def _is_state_dict(value: Any) -> bool:
    if not isinstance(value, Mapping) or not value:
        return False
    return all(isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in value.items())
