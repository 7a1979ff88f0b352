"""The step of every method on every backbone, against what its count of passes predicts.

On a GPU, steps are replayed as graphs where they can be, and the bare passes are not.

Usage: python benchmarks/methods.py [--batch-size 16] [--width 64] [--rounds 2] [--backbone NAME]...
"""

import argparse
from collections.abc import Callable

import torch
from timing import DEVICE, as_in_training, in_turns, machine, stepper, training_loop

from fastat.formats.run import Cost
from fastat.methods.registry import METHODS
from fastat.models.registry import BACKBONES
from fastat.training.loop import Loop

SIDES = {"resnet50": 64}  # pixels; else 32


def bare_passes(loop: Loop, batch_size: int) -> dict[str, Callable[[], object]]:
    """A forward pass alone, with each kind of backward pass, and the optimiser: nothing of any method."""
    net, weights = loop.update.net, loop.update.weights
    x = torch.rand(batch_size, *loop.ctx.shape, device=DEVICE)
    point = x.clone().requires_grad_()
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    return {
        "forward": lambda: net(x),
        "input": lambda: torch.autograd.grad(net(point).square().mean(), point),
        "weights": lambda: torch.autograd.grad(net(x).square().mean(), weights),
        "optimiser": loop.update.optimiser.step,
    }


def counted_passes(method: str) -> tuple[int, int, int, int]:
    """Forward passes, backward passes to the input and to the weights, and updates, in one step."""
    loop = training_loop(method, "small-cnn", 4, compile="eager")
    step = stepper(loop)
    step()  # the first of an epoch may do more
    loop.costs.training = Cost()
    net, gradient, to_input = loop.update.net, loop.update.net.gradient, []

    def counting(*args: torch.Tensor, **options: bool) -> torch.Tensor:
        to_input.append(1)
        return gradient(*args, **options)

    net.gradient = counting
    step()
    cost = loop.costs.training
    return cost.forward // 4, len(to_input), cost.backward // 4 - len(to_input), loop.method.updates_per_batch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=128 if DEVICE.type == "cuda" else 16)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--backbone", action="append", choices=BACKBONES)
    options = parser.parse_args()
    passes = {method: counted_passes(method) for method in METHODS}
    cells: dict[str, list[str]] = {method: [] for method in METHODS}
    backbones = options.backbone or list(BACKBONES)
    for backbone in backbones:
        size = {"batch_size": options.batch_size, "side": SIDES.get(backbone, 32), "width": options.width, "lr": 1e-4}
        with as_in_training():
            bare = in_turns(bare_passes(training_loop("standard", backbone, **size), options.batch_size), 5)
            unit = (
                bare["forward"],
                bare["input"] - bare["forward"],
                bare["weights"] - bare["forward"],
                bare["optimiser"],
            )
            for method in METHODS:
                taken = in_turns({method: stepper(training_loop(method, backbone, **size))}, options.rounds)[method]
                predicted = sum(count * time for count, time in zip(passes[method], unit, strict=True))
                cells[method].append(f"{1000 * taken:.0f} ({taken / predicted:.2f})")
    print(f"{machine()}; width {options.width}, batch {options.batch_size}; ms a step (measured / predicted)\n")
    print(f"| Method | Passes: forward, input, weights | {' | '.join(backbones)} |")
    print("|---" * (2 + len(backbones)) + "|")
    for method, row in cells.items():
        print(f"| `{method}` | {', '.join(map(str, passes[method][:3]))} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
