"""Weight files: safetensors that describe themselves, so loading one never runs code."""

import copy
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fastat.errors import FastatError
from fastat.files import write_bytes
from fastat.formats.weights import OWN_MODULE, Architecture, WeightsHeader
from fastat.models.classifier import Classifier
from fastat.models.registry import build_own, is_factory


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    sha = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        sha.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        sha.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return sha.hexdigest()[:16]


def save_weights(path: Path, arch: Architecture, tensors: Mapping[str, Tensor], **origin: Any) -> None:
    """Write a backbone's state dict. `origin` is the rest of its header."""
    plain = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    write_bytes(path, save(plain, WeightsHeader(architecture=arch, digest=tensor_digest(plain), **origin).metadata()))


def read_weights(path: Path) -> tuple[WeightsHeader, dict[str, Tensor]]:
    header, tensors = WeightsHeader.read(path), load_file(path)
    if tensor_digest(tensors) != header.digest:
        raise FastatError(f"{path} is damaged: its tensors do not match their checksum")
    return header, tensors


def load_model(path: str | Path, network: nn.Module | str | None = None) -> nn.Module:
    """The model in a weight file: on the CPU, in eval mode, for NCHW floats in [0, 1].

    Weights of your own model need `network`: such a module, which is copied, or its `module:factory`. A factory that
    only the file names is never run.
    """
    header, tensors = read_weights(Path(path))
    arch = header.architecture
    if arch.backbone == OWN_MODULE and network is None:
        raise FastatError(
            f"{path} was trained from your own module: load it with fastat.load_model(path, module), "
            "or give a factory for it as --backbone FILE:FACTORY"
        )
    if is_factory(arch.backbone) and network is None:
        raise FastatError(
            f"{path} needs the code {arch.backbone!r}, which runs only if you name it: "
            "give it as --backbone, or as the second argument of fastat.load_model"
        )
    if isinstance(network, str) and not (
        is_factory(network) and (arch.backbone == OWN_MODULE or is_factory(arch.backbone))
    ):
        raise FastatError(f"{path} holds a {arch.backbone}, which {network} cannot stand for")
    with torch.random.fork_rng([]):
        if isinstance(network, str):
            network = build_own(network, arch.classes)
        elif network is not None:
            network = copy.deepcopy(network).cpu().float()
        model = Classifier(arch, network)
    try:
        model.network.load_state_dict(tensors)
    except RuntimeError as error:
        raise FastatError(f"{path} does not fit the model: {' '.join(str(error).split())}") from None
    return model.eval()
