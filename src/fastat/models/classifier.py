"""A backbone together with its input normalisation."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from fastat.errors import FastatError
from fastat.formats.weights import Architecture
from fastat.models.libraries import from_library
from fastat.models.registry import build_named


class Classifier(nn.Module):
    """Maps NCHW pixels in [0, 1] to logits. `network` is the user's own module, in place of a named backbone."""

    mean: Tensor | None
    std: Tensor | None

    def __init__(self, arch: Architecture, network: nn.Module | None = None, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = arch
        # A user's module keeps its layout: channels-last breaks the common x.view(n, -1).
        self.layout = torch.channels_last if network is None else torch.contiguous_format
        if network is None:
            network = build_named(arch, pretrained=pretrained)
            network.to(memory_format=self.layout)
        self.network = network
        self.repeats_grey = from_library(arch.backbone) and arch.shape[0] == 1  # their models expect colour
        for name, values in ("mean", arch.mean), ("std", arch.std):
            self.register_buffer(name, None if values is None else torch.tensor(values).view(-1, 1, 1), False)

    def forward(self, x: Tensor) -> Tensor:
        if self.mean is not None and self.std is not None:
            x = (x - self.mean) / self.std
        if self.repeats_grey:
            x = x.expand(-1, 3, -1, -1)
        return self.network(x.contiguous(memory_format=self.layout))


@contextmanager
def eval_mode(model: nn.Module) -> Iterator[None]:
    """Switch BatchNorm and dropout to inference, then give each submodule its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Eval mode with no weight gradients: attacks then leave the model exactly as it was."""
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in learning:
        parameter.requires_grad_(False)
    try:
        with eval_mode(model):
            yield
    finally:
        for parameter in learning:
            parameter.requires_grad_(True)


def count_classes(model: nn.Module, x: Tensor, largest_label: int) -> int:
    """Try a user's model on the images `x`, and refuse it unless it gives one logit per class."""
    try:
        with eval_mode(model), torch.no_grad():
            logits = model(x)
    except (RuntimeError, AssertionError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise FastatError(f"the model fails on images of shape {tuple(x.shape[1:])}: {reason}") from error
    if not isinstance(logits, Tensor) or logits.ndim != 2 or logits.shape[1] < 2:
        raise FastatError(
            "the model must return one tensor of logits, of shape (images, classes), for 2 or more classes"
        )
    if logits.shape[1] <= largest_label:
        raise FastatError(f"the model has {logits.shape[1]} classes, but a label is {largest_label}")
    return logits.shape[1]
