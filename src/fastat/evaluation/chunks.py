"""Attacks on fixed chunks of images. A chunk's outcome depends on nothing outside it."""

import copy
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from fastat.attacks.registry import Attack, Transfer
from fastat.attacks.target import Target, chunk_size
from fastat.data.splits import Split
from fastat.errors import FastatError
from fastat.files import derive_seed
from fastat.formats.result import CLEAN, WORST_CASE
from fastat.hardware import own_randomness, reused_memory, synchronize, true_fp32
from fastat.models.classifier import count_classes, frozen
from fastat.threat import Ball, to_pixels


@contextmanager
def under_attack(
    model: nn.Module, surrogate: nn.Module | None, split: Split, device: torch.device, eps: float
) -> Iterator[Target]:
    """The models in fp32 and eval mode. Afterwards they, and the caller's generators, are as they were."""
    with ExitStack() as stack:
        for scope in torch.inference_mode(False), own_randomness(device), true_fp32(device), reused_memory():
            stack.enter_context(scope)
        models = [_in_fp32(module, device) for module in (model, surrogate) if module is not None]
        for module in models:
            stack.enter_context(frozen(module))
        x = to_pixels(split.take(torch.zeros(2, dtype=torch.int64)).contiguous())
        classes = [count_classes(module, x, int(split.labels.max())) for module in models]
        if classes[0] != classes[-1]:
            raise FastatError(f"the model has {classes[0]} classes, but its surrogate has {classes[-1]}")
        passes = [lambda x, module=module: module(x).float() for module in models]
        yield Target(passes[0], classes[0], Ball(eps), *passes[1:])


def _in_fp32(model: nn.Module, device: torch.device) -> nn.Module:
    tensors = [tensor for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point()]
    if all(tensor.dtype == torch.float32 and tensor.device == device for tensor in tensors):
        return model
    return copy.deepcopy(model).to(device, torch.float32)


def require_surrogate(attacks: Mapping[str, Attack], surrogate: object | None) -> None:
    if surrogate is None and any(isinstance(attack, Transfer) for attack in attacks.values()):
        raise FastatError("the transfer attack needs a surrogate: another model, trained on the same data")


@dataclass
class Chunk:
    target: Target
    split: Split
    indices: Tensor
    seed: int

    @cached_property
    def x(self) -> Tensor:
        return to_pixels(self.split.take(self.indices).contiguous())

    @cached_property
    def y(self) -> Tensor:
        return self.split.labels[self.indices].to(self.x.device)

    @cached_property
    def correct(self) -> Tensor:
        return self.target.correct(self.x, self.y)

    def attack(self, attack: Attack) -> tuple[Tensor, Tensor, float]:
        """Who is robust, an example for each image, and the seconds taken."""
        correct, started = self.correct, time.perf_counter()
        robust, examples = self.target.attempt(attack, self.x, self.y, correct, self.seed)
        synchronize(robust.device)
        return robust, examples, time.perf_counter() - started


def chunk_count(split: Split) -> int:
    return -(-len(split) // chunk_size(split.shape))


def chunks(target: Target, split: Split, seed: int) -> Iterator[Chunk]:
    for number, indices in enumerate(torch.arange(len(split)).split(chunk_size(split.shape))):
        yield Chunk(target, split, indices, derive_seed(seed, number))


def describe(attack: Attack, target: Target, seconds: float) -> dict[str, Any]:
    return {"norm": "Linf", **attack.describe(target), "precision": "fp32", "seconds": seconds}


def with_worst_case(robust: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Add the worst case: an image is robust only if it is correct, and survives every attack."""
    assert CLEAN in robust
    return {**robust, WORST_CASE: torch.stack(list(robust.values())).all(0)}


def accuracies(robust: Mapping[str, Tensor]) -> dict[str, float]:
    return {name: int(flags.sum()) / len(flags) for name, flags in robust.items()}
