"""Attacks on a full-size ResNet-18: fastat against stock AutoAttack, adv-lib and Foolbox, in one run.

Usage: python benchmarks/attacks.py PREPARED_CIFAR10 FOLDER [--images 120] [--pgd-images 1000]

It needs `pip install adv-lib foolbox`. FOLDER keeps the trained model.
"""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from pyautoattack import AutoAttack
from timing import DEVICE, machine
from torch import Tensor, nn
from victims import VICTIMS, load, sample, widened

import fastat

EPS = VICTIMS["robust-16"].eps
PEER_BATCHES = 32, 250  # a peer gets the faster


def timed(work: Callable[[], Tensor]) -> tuple[float, int]:
    """Seconds, and how many images survive."""
    started = time.perf_counter()
    survivors = int(work().sum())
    return time.perf_counter() - started, survivors


def ours(model: nn.Module, x: Tensor, y: Tensor, attack: str, precision: str = "auto") -> tuple[float, int]:
    """A whole call: the copies, the attack, the verification and the checks for masking."""
    return timed(lambda: fastat.evaluate(model, x, y, eps=EPS, attacks=[attack], precision=precision).robust[attack])


def against_autoattack(model: nn.Module, x: Tensor, y: Tensor) -> Iterator[tuple[str, float, int]]:
    suite = AutoAttack(model, eps=EPS, seed=0, device=DEVICE)
    yield "stock AutoAttack", *timed(lambda: suite.run_standard_evaluation(x, y)[1] == y)
    for attack in "autoattack", "screen":
        yield f"`{attack}`", *ours(model, x, y, attack)


def against_pgd(model: nn.Module, x: Tensor, y: Tensor) -> Iterator[tuple[str, float, int]]:
    import foolbox
    from adv_lib.attacks import pgd_linf

    boxed, box_pgd = foolbox.PyTorchModel(model, (0, 1), DEVICE), foolbox.attacks.LinfPGD(steps=10, rel_stepsize=1 / 4)

    def adv_lib(x: Tensor, y: Tensor) -> Tensor:
        found = pgd_linf(model, x, y, EPS, steps=10, relative_step_size=1 / 4)
        with torch.no_grad():
            return model(found).argmax(1) == y

    def in_batches(peer: Callable[[Tensor, Tensor], Tensor], size: int) -> tuple[float, int]:
        return timed(lambda: torch.cat(list(map(peer, x.split(size), y.split(size)))))

    peers = {"adv-lib": adv_lib, "Foolbox": lambda x, y: ~box_pgd(boxed, x, y, epsilons=EPS)[2]}
    rows = [(name, *min(in_batches(peer, size) for size in PEER_BATCHES)) for name, peer in peers.items()]
    yield from sorted(rows, key=lambda row: row[1])
    yield "`pgd-10`", *ours(model, x, y, "pgd-10")
    yield "`pgd-10`, `precision=fp32`", *ours(model, x, y, "pgd-10", "fp32")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=120)
    parser.add_argument("--pgd-images", type=int, default=1000)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    model = widened(load("robust-16", options.data, options.folder)).to(DEVICE)
    print(f"{machine()}\n\n| Attack | Images | Survivors | Seconds | Speed-up |\n|---|--:|--:|--:|--:|")
    for contest, count in (against_pgd, options.pgd_images), (against_autoattack, options.images):
        first = None
        for name, seconds, survivors in contest(model, *(t.to(DEVICE) for t in sample(options.data, count))):
            first = first or seconds
            print(f"| {name} | {count} | {survivors} | {seconds:.1f} | {first / seconds:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
