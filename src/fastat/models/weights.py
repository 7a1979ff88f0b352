"""Weight files: safetensors that describe themselves, so loading one never runs code."""

import copy
import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fastat.errors import FastatError
from fastat.files import write_bytes
from fastat.formats.weights import OWN_MODULE, Architecture, WeightsHeader
from fastat.models.classifier import Classifier


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    sha = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        sha.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        sha.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return sha.hexdigest()[:16]


def save_weights(path: Path, arch: Architecture, tensors: Mapping[str, Tensor]) -> None:
    """Write a backbone's state dict."""
    plain = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    write_bytes(path, save(plain, WeightsHeader(architecture=arch, digest=tensor_digest(plain)).metadata()))


def load_model(path: str | Path, network: nn.Module | None = None) -> nn.Module:
    """The model in a weight file: on the CPU, in eval mode, for NCHW floats in [0, 1].

    Weights trained from your own module need such a module as `network`, which is copied.
    """
    header = WeightsHeader.read(Path(path))
    if header.architecture.backbone == OWN_MODULE and network is None:
        raise FastatError(f"{path} was trained from your own module: load it with fastat.load_model(path, module)")
    tensors = load_file(path)
    if tensor_digest(tensors) != header.digest:
        raise FastatError(f"{path} is damaged: its tensors do not match their checksum")
    with torch.random.fork_rng([]):
        model = Classifier(header.architecture, None if network is None else copy.deepcopy(network).cpu().float())
    try:
        model.network.load_state_dict(tensors)
    except RuntimeError as error:
        raise FastatError(f"{path} does not fit the model: {' '.join(str(error).split())}") from None
    return model.eval()
