"""Which runs are compiled, and the model's compiled passes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor

from fastat.config.spec import RunSpec
from fastat.methods.toolkit.net import Net
from fastat.models.registry import BACKBONES
from fastat.progress import console
from fastat.training.ranks import Ranks

Level = Literal["eager", "graphs", "full"]
WORTH_COMPILING = 1_000_000  # images over a whole run: a guess at where torch.compile repays its own time


def choose_level(spec: RunSpec, ranks: Ranks, images: int) -> Level:
    """What the `compile` setting comes to, for so many training images.

    Only the project's own backbones are known to do nothing in Python that a replay would skip.
    """
    settings = spec.settings
    if not (ranks.device.type == "cuda" and ranks.count == 1 and spec.method.capturable and spec.backbone in BACKBONES):
        return "eager"
    if settings.compile != "auto":
        return settings.compile
    if settings.precision == "fp32":
        return "eager"
    return "full" if settings.epochs * images >= WORTH_COMPILING else "graphs"


def compile_model(net: Net, device: torch.device, backend: str = "inductor") -> Callable[[Tensor], Tensor] | None:
    """None if the compiler does not work here. A step that failed part-way could not be taken again, so it is tried."""
    torch.compiler.reset()  # earlier runs' passes would use up the few variants that torch compiles of one function
    try:
        torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.zeros(8, device=device))
    except RuntimeError as error:
        console.print(f"torch.compile does not work here, so training goes on without it: {str(error).strip():.200}")
        return None
    return torch.compile(net.model, backend=backend, dynamic=False)


@contextmanager
def compiled_passes(net: Net, compiled: Callable[[Tensor], Tensor] | None) -> Iterator[None]:
    if compiled is None:
        yield
        return
    from torch._functorch import config

    # A backward pass would overwrite its saved activations, but FGSM-PGI differentiates one pass twice.
    # That switch holds for this thread alone, so backward passes have to stay in it.
    with config.patch(donated_buffer=False), torch.autograd.set_multithreading_enabled(False):
        net.compiled = compiled
        try:
            yield
        finally:
            net.compiled = None
