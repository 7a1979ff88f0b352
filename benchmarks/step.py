"""An FGSM-MEP step of ResNet-18: fastat against the plain loop, in one run.

Usage: python benchmarks/step.py [--width 64] [--batch-size 128] [--rounds 3]
"""

import argparse
from collections.abc import Callable

import torch
from timing import BATCHES, DEVICE, duel, how, machine, random_images, stepper, training_loop
from torch import nn
from torch.nn import functional

from fastat.models.resnet import ResNet18

EPS = 8 / 255


def plain_stepper(model: nn.Module, batch_size: int) -> Callable[[], None]:
    """FGSM-MEP as published code runs it: eager, fp32, NCHW, and a full backward pass in the attack.

    It is spared the augmentation and the copies to the device, which fastat's step includes.
    """
    images, labels = (tensor.to(DEVICE) for tensor in random_images(BATCHES * batch_size))
    prior = EPS * torch.randn(images.shape, device=DEVICE).sign()
    momentum = torch.zeros_like(prior)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)

    def step() -> None:
        index = torch.randperm(len(images), device=DEVICE)[:batch_size]
        x, y, eta = images[index] / 255, labels[index], prior[index].requires_grad_()
        start_logits = model(x + eta)
        functional.cross_entropy(start_logits, y, label_smoothing=4 / 9).backward(retain_graph=True)
        with torch.no_grad():
            momentum[index] = 0.3 * momentum[index] + eta.grad / eta.grad.abs().sum()
            delta = (eta + EPS * eta.grad.sign()).clamp(-EPS, EPS).clamp(-x, 1 - x)
            prior[index] = (eta + EPS * momentum[index].sign()).clamp(-EPS, EPS).clamp(-x, 1 - x)
        logits = model(x + delta)
        loss = functional.cross_entropy(logits, y, label_smoothing=4 / 9)
        optimiser.zero_grad()
        (loss + 10 * functional.mse_loss(logits, start_logits)).backward()
        optimiser.step()

    return step


def against_plain(width: int, batch_size: int, rounds: int, level: str = "full") -> tuple[float, float, str]:
    """Seconds for a plain step and for fastat's, and how that ran. `full` is what a whole run gets on a GPU."""
    loop = training_loop("fgsm-mep", "resnet18", batch_size, width=width, compile=level)
    plain = plain_stepper(ResNet18(loop.model.architecture).to(DEVICE), batch_size)
    return *duel(plain, stepper(loop), rounds, calls=32 if DEVICE.type == "cuda" else 2), how(loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    slow, fast, manner = against_plain(options.width, options.batch_size, options.rounds)
    print(f"{machine()}; ResNet-18 of width {options.width}, batch {options.batch_size}")
    print(f"plain loop  {slow:.3f} s a step")
    print(f"fastat      {fast:.3f} s a step, in {manner}")
    print(f"speed-up    {slow / fast:.2f}x")


if __name__ == "__main__":
    main()
