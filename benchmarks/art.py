"""FGSM-RS and PGD-10 steps of ResNet-18: fastat against the trainers of the Adversarial Robustness Toolbox (ART).

Both get the same model, batch size and number of attack steps. ART gets its data ready in memory, no augmentation, and
whole batches in its attack, which would otherwise take 32 images at a time. Building its trainers is not timed.

Usage: pip install --no-deps adversarial-robustness-toolbox
       python benchmarks/art.py [--width 64] [--batch-size 128] [--rounds 2]
"""

import argparse
import os
import sys
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"  # ART's progress bars; tqdm reads this when torch imports it

import torch
from timing import DEVICE, duel, how, machine, random_images, stepper, training_loop
from torch import nn

from fastat.models.resnet import ResNet18
from fastat.threat import DEFAULT_EPS

sys.path = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]  # we hide `art`

CLASSES, PGD_STEPS = 10, 10
BATCHES = 8 if DEVICE.type == "cuda" else 1  # in one call of ART's `fit`, and in one of ours


def art_fit(method: str, model: nn.Module, batch_size: int) -> Callable[[], None]:
    from art.defences.trainer import AdversarialTrainerFBFPyTorch, AdversarialTrainerMadryPGD
    from art.estimators.classification import PyTorchClassifier

    images, labels = random_images(BATCHES * batch_size)
    x, y = (images / 255).numpy(), torch.eye(CLASSES)[labels].numpy()
    classifier = PyTorchClassifier(
        model,
        nn.CrossEntropyLoss(),
        input_shape=x.shape[1:],
        nb_classes=CLASSES,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4),
        clip_values=(0.0, 1.0),
        preprocessing=None,
    )
    if method == "fgsm-rs":
        trainer = AdversarialTrainerFBFPyTorch(classifier, eps=DEFAULT_EPS)
    else:
        trainer = AdversarialTrainerMadryPGD(classifier, eps=DEFAULT_EPS, eps_step=DEFAULT_EPS / 4, max_iter=PGD_STEPS)
        trainer.attack.set_params(batch_size=batch_size, verbose=False)
    return lambda: trainer.fit(x, y, batch_size=batch_size, nb_epochs=1)


def row(method: str, width: int, batch_size: int, rounds: int) -> str:
    steps = {"steps": PGD_STEPS} if method == "pgd-at" else {}
    loop = training_loop(method, "resnet18", batch_size, width=width, **steps)
    theirs, step = art_fit(method, ResNet18(loop.model.architecture).to(DEVICE), batch_size), stepper(loop)
    slow, fast = duel(theirs, lambda: [step() for _ in range(BATCHES)], rounds, calls=1)
    return f"| `{method}` | {slow / BATCHES:.3f} | {fast / BATCHES:.3f} ({how(loop)}) | {slow / fast:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    try:
        release = version("adversarial-robustness-toolbox")
    except PackageNotFoundError:
        sys.exit("this needs ART: pip install --no-deps adversarial-robustness-toolbox")
    print(f"{machine()}, ART {release}; ResNet-18 of width {options.width}, batch {options.batch_size}\n")
    print("| Method | ART, s a step (fp32) | fastat, s a step | Speed-up |\n|---|--:|--:|--:|")
    for method in "fgsm-rs", "pgd-at":
        print(row(method, options.width, options.batch_size, options.rounds), flush=True)


if __name__ == "__main__":
    main()
