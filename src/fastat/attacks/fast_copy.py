"""Faster copies of any model, each kept only if it agrees with the original on real images."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from fastat.attacks import winograd
from fastat.attacks.folding import Anatomy, dissect, fold
from fastat.attacks.losses import margin, probabilities
from fastat.attacks.passes import Model, Passes, by_row
from fastat.errors import known
from fastat.hardware import DTYPES, Precision, fastest_precision

PRECISIONS = ("auto", *DTYPES)
TRIAL_IMAGES = 8
CACHED_ACTIVATIONS = 30_000_000  # in a slice on the CPU: 48 images for ResNet-18, whose passes are fastest there
WORTH_CASTING = 4_000_000  # multiplications for an image; below, a pass costs its overheads, not its arithmetic

# How far a copy's logits and input gradient may lie from the original's, as a share of their norms.
EXACT_TOLERANCE = 1e-4, 0.05
CHEAP_TOLERANCE = 0.05, 0.3


@dataclass(frozen=True)
class FastCopy:
    exact: Passes  # fp32
    cheap: Passes | None = None
    precision: Precision = "fp32"  # of `cheap`, if there is one
    noise: float = 0.0  # the typical error of `cheap` in a difference of two logits


def search_precision(wanted: str, device: torch.device, anatomy: Anatomy) -> Precision:
    """GPUs get fp16, which is as fast as their bf16 and eight times as fine."""
    if wanted != "auto":
        return next(precision for precision in DTYPES if precision == wanted)
    if anatomy.multiplications < WORTH_CASTING or fastest_precision(device) == "fp32":
        return "fp32"
    return "fp16" if device.type == "cuda" else "bf16"


def speed_up(model: nn.Module, x: Tensor, precision: str) -> tuple[Passes, FastCopy]:
    """The passes of `model`, which is frozen and in fp32, and of its copies. `x` is a few images to try them on."""
    precision, original = known("precision", precision, PRECISIONS), Passes(model)
    loss = by_row(margin, original(x).argmax(1))
    try:
        expected, anatomy = original.gradient(x, loss), dissect(model, x[:2])
    except RuntimeError as error:
        original.fault = " ".join(str(error).split())
        return original, FastCopy(original)
    if x.device.type == "cpu":
        original.batch = max(CACHED_ACTIVATIONS // max(anatomy.activations, x[0].numel()), 4)

    def first_to_agree(dtype: torch.dtype, fallback: Passes | None) -> tuple[Passes, Tensor] | None:
        suited = winograd.choose(model, anatomy.sizes, dtype)
        for tiled, folded, channels_last in product([suited, []] if suited else [[]], (True, False), (True, False)):
            with suppress(Exception):  # the user's code can fail in any way on a copy, a layout or a precision
                passes = Passes(_copy(model, anatomy, tiled, folded, channels_last, dtype), original.batch, fallback)
                got, shares = passes.gradient(x, loss), CHEAP_TOLERANCE if fallback else EXACT_TOLERANCE
                if all((a - b).norm() <= share * b.norm() for a, b, share in zip(got, expected, shares, strict=True)):
                    return passes, got[0] - expected[0]
        return None

    exact, _ = first_to_agree(torch.float32, None) or (original, None)
    # A softmax hides the rounding noise of a confident image, so the noise could not be measured.
    chosen = "fp32" if probabilities(expected[0]).all() else search_precision(precision, x.device, anatomy)
    if chosen != "fp32" and (kept := first_to_agree(DTYPES[chosen], exact)):
        cheap, rounding = kept
        return original, FastCopy(exact, cheap, chosen, float((2 * rounding.var(1).mean()).sqrt()))
    return original, FastCopy(exact)


def _copy(
    model: nn.Module, anatomy: Anatomy, tiled: list[str], folded: bool, channels_last: bool, dtype: torch.dtype
) -> Model:
    """The first layer stays in fp32, as bf16 has too few bits for a perturbed pixel; so does the last, for logits."""
    model = copy.deepcopy(model)
    if folded:
        fold(model, anatomy)
    model.requires_grad_(False)
    if channels_last:
        model.to(memory_format=torch.channels_last)
    for name in tiled:
        conv: Any = model.get_submodule(name)
        outermost = name in (anatomy.products[0], anatomy.products[-1])
        conv.forward = winograd.Winograd(conv.weight, conv.bias, torch.float32 if outermost else dtype)
    if dtype == torch.float32:
        return model
    first, *inner, last = anatomy.products
    for name in set(inner) - {first, last}:
        model.get_submodule(name).to(dtype)
    for name, output in (first, dtype), (last, torch.float32):
        layer = model.get_submodule(name)
        layer.forward = partial(_in_fp32, layer.forward, output)

    def forward(x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, dtype, cache_enabled=False):
            return model(x)

    return forward


def _in_fp32(layer: Model, output: torch.dtype, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return layer(x.float()).to(output)
