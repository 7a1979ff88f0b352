"""What one pass shows of a model's layers, and BatchNorm folded into the layers before it."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

FOLDS: dict[tuple[type, type], Any] = {
    (nn.Conv2d, nn.BatchNorm2d): fuse_conv_bn_eval,
    (nn.Linear, nn.BatchNorm1d): fuse_linear_bn_eval,
}


@dataclass
class Anatomy:
    """Layers are named as in `named_modules`, so that the names hold for a copy."""

    products: list[str] = field(default_factory=list)  # convolutions and linear layers, in the order of their calls
    pairs: list[tuple[str, str]] = field(default_factory=list)  # a product, and a BatchNorm that alone reads it
    multiplications: int = 0  # for one image
    activations: int = 0  # likewise: the numbers that the products put out
    sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # height and width of a convolution's output


def dissect(model: nn.Module, x: Tensor) -> Anatomy:
    """Watch a pass over `x`. Its autograd graph tells which layer feeds which, whatever Python runs between them."""
    anatomy, names = Anatomy(), {module: name for name, module in model.named_modules()}
    calls: Counter[nn.Module] = Counter()
    maker: dict[object, nn.Module] = {}
    reader: dict[object, nn.Module] = {}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls[module] += 1
        if module not in names:  # a replica, made during the pass
            return
        if isinstance(module, nn.Conv2d | nn.Linear):
            maker[output.grad_fn] = module
            anatomy.products.append(names[module])
            anatomy.sizes[names[module]] = output.shape[-2:]
            anatomy.activations += output.numel() // len(x)
            anatomy.multiplications += output.numel() // len(x) * module.weight[0].numel()
        elif inputs:
            reader[inputs[0].grad_fn] = module

    with ExitStack() as hooks, torch.enable_grad():
        for module in names:
            if isinstance(module, nn.Conv2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(watch))
        uses = _uses(model(x.detach().requires_grad_().clone()))
    for node, norm in reader.items():
        layer = maker.get(node, norm)
        if (type(layer), type(norm)) in FOLDS and uses[node] == calls[layer] == calls[norm] == 1:
            anatomy.pairs.append((names[layer], names[norm]))
    return anatomy


def _uses(output: Tensor) -> Counter[object]:
    """How many operations read each node of the graph that leads to `output`."""
    uses: Counter[object] = Counter()
    waiting = [output.grad_fn] if output.grad_fn else []
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if node is not None:
                uses[node] += 1
                waiting += [node] * (uses[node] == 1)
    return uses


def fold(model: nn.Module, anatomy: Anatomy) -> None:
    """In place, for a model in eval mode."""
    for first, second in anatomy.pairs:
        layer, norm = model.get_submodule(first), model.get_submodule(second)
        model.set_submodule(first, FOLDS[type(layer), type(norm)](layer, norm))
        model.set_submodule(second, nn.Identity())
