"""Weights in forms that plain PyTorch loads."""

from pathlib import Path

import torch

from fastat.errors import FastatError
from fastat.exchange.checkpoints import EXPORT_MARK
from fastat.exchange.names import to_published
from fastat.files import atomic
from fastat.models.classifier import Classifier
from fastat.models.weights import load_model, read_weights


def export_weights(weights: Path, out: Path, factory: str | None = None) -> None:
    """A `.pt2` file is the whole model, with its normalisation. Any other is a state dict beside a description."""
    if out.suffix not in (".pt", ".pth", ".pt2"):
        raise FastatError(f"--out {out}: the name must end in .pt or .pth for a state dict, or .pt2 for a whole model")
    if out.suffix == ".pt2":
        model = load_model(weights, factory)
        assert isinstance(model, Classifier)
        _export_program(model, out)
        return
    header, tensors = read_weights(weights)
    arch = header.architecture
    described = arch.model_dump(exclude={"code"}) | {"class_names": header.run and header.run.data.classes}
    with atomic(out) as temporary, temporary.open("wb") as stream:
        torch.save({"state_dict": to_published(arch.backbone, tensors), EXPORT_MARK: "fastat"} | described, stream)


def _export_program(model: Classifier, out: Path) -> None:
    model.layout = torch.contiguous_format  # a graph fixes its strides, which must suit any batch
    model.to(memory_format=model.layout).requires_grad_(False)
    example = torch.zeros(2, *model.architecture.shape)
    try:
        program = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    except Exception as error:  # tracing the user's code can fail in any way
        reason = str(error).strip().partition("\n")[0]
        raise FastatError(f"torch.export cannot trace this model ({reason}); export a .pt file instead") from None
    with atomic(out) as temporary, temporary.open("wb") as stream:
        torch.export.save(program, stream)
