"""Attacks on fixed chunks of images. A chunk's outcome depends on nothing outside it."""

import copy
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import torch
from torch import Tensor, nn

from fastat.attacks.fast_copy import TRIAL_IMAGES, speed_up
from fastat.attacks.hunt import Attempt, Paths, attempt
from fastat.attacks.registry import Attack, Pgd, Transfer
from fastat.attacks.target import Target, chunk_size
from fastat.data.splits import Split
from fastat.errors import FastatError
from fastat.files import derive_seed
from fastat.formats.result import Outcome
from fastat.hardware import own_randomness, reseed, reused_memory, true_fp32
from fastat.models.classifier import count_classes, frozen
from fastat.threat import Ball, to_pixels


@contextmanager
def under_attack(
    model: nn.Module, surrogate: nn.Module | None, split: Split, device: torch.device, eps: float, precision: str
) -> Iterator[Target]:
    """The models in fp32 and eval mode. Afterwards they, and the caller's generators, are as they were."""
    with ExitStack() as stack:
        for scope in torch.inference_mode(False), own_randomness(device), true_fp32(device), reused_memory():
            stack.enter_context(scope)
        reseed(device, 0)
        models = [_in_fp32(_unwrapped(module), device) for module in (model, surrogate) if module is not None]
        for module in models:
            stack.enter_context(frozen(module))
        x = to_pixels(split.take(spread(split, TRIAL_IMAGES)).to(device).contiguous())
        classes = [count_classes(module, x[[0, -1]], int(split.labels.max())) for module in models]
        if classes[0] != classes[-1]:
            raise FastatError(f"the model has {classes[0]} classes, but its surrogate has {classes[-1]}")
        copies = [speed_up(module, x, precision) for module in models]
        yield Target(*copies[0], classes[0], Ball(eps), device, None if surrogate is None else copies[1][1])


def spread(split: Split, count: int) -> Tensor:
    """Up to `count` evenly spaced positions: a split may be in class order."""
    return torch.linspace(0, len(split) - 1, min(count, len(split))).long()


def _unwrapped(model: nn.Module) -> nn.Module:
    """Batches keep changing size, so torch.compile would keep compiling, and DataParallel only adds overhead."""
    inner = model.module if isinstance(model, nn.DataParallel) else getattr(model, "_orig_mod", model)
    return model if inner is model else _unwrapped(inner)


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
    paths: Paths = field(default_factory=dict)

    @cached_property
    def x(self) -> Tensor:
        return to_pixels(self.split.take(self.indices).to(self.target.device).contiguous())

    @cached_property
    def y(self) -> Tensor:
        return self.split.labels[self.indices].to(self.x.device)

    @cached_property
    def correct(self) -> Tensor:
        reseed(self.target.device, self.seed)  # for a model with random outputs
        return self.target.correct(self.x, self.y)

    def attack(self, attack: Attack) -> tuple[Attempt, Outcome]:
        """What the attack found, and the record of it."""
        correct, started = self.correct, time.perf_counter()
        reseed(self.target.device, self.seed)
        made = attempt(self.target, attack, self.x, self.y, correct, self.seed, self.paths)
        bits, precision = bits_of(made.robust), attack.precision(self.target)
        return made, Outcome(robust=bits, seconds=time.perf_counter() - started, precision=precision, tally=made.tally)


def longest_first(attacks: Mapping[str, Attack]) -> list[tuple[str, Attack]]:
    """The order in which to attack a chunk, so that one PGD path serves the shorter ones too."""
    return sorted(attacks.items(), key=lambda item: -item[1].steps if isinstance(item[1], Pgd) else 0)


def chunk_count(split: Split) -> int:
    return -(-len(split) // chunk_size(split.shape))


def chunks(target: Target, split: Split, seed: int) -> Iterator[Chunk]:
    for number, indices in enumerate(torch.arange(len(split)).split(chunk_size(split.shape))):
        yield Chunk(target, split, indices, derive_seed(seed, number))


def bits_of(flags: Tensor) -> str:
    return "".join(map(str, flags.int().tolist()))
