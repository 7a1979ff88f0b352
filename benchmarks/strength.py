"""fastat's attacks against the stock AutoAttack package, image by image.

Usage: python benchmarks/strength.py PREPARED_CIFAR10 FOLDER [MODEL]...

FOLDER keeps the trained models, and the stock package's outcomes, which no change to fastat can alter.
"""

import argparse
import logging
import warnings
from pathlib import Path

import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn
from victims import VICTIMS, load, sample, widened

import fastat
from fastat.hardware import reused_memory
from fastat.stats import Paired

PARTS = {"apgd-ce": "apgd-ce", "apgd-t": "apgd-t", "fab": "fab-t", "square": "square"}

Outcomes = dict[str, Tensor]  # by attack, whether each image survives


def stock(model: nn.Module, x: Tensor, y: Tensor, eps: float, seed: int, folder: Path) -> Outcomes:
    """Each attack alone. An image survives AutoAttack if it survives all four, and FAB draws no random number."""
    outcomes = {}
    for name, part in PARTS.items():
        path = folder / f"stock-{name}-{len(x)}-{0 if name == 'fab' else seed}.pt"
        if not path.exists():
            suite = AutoAttack(model.requires_grad_(False), eps=eps, seed=seed)
            suite.attacks_to_run = [part]
            with reused_memory():
                torch.save(suite.run_standard_evaluation(x, y)[1] == y, path)
        outcomes[name] = torch.load(path)
    whole = torch.stack(list(outcomes.values())).all(0)
    return outcomes | {"autoattack": whole, "screen": whole}


def show(title: str, ours: Outcomes, first: Outcomes, second: Outcomes) -> None:
    def differing(a: Tensor, b: Tensor) -> str:
        return "{} / {}".format(*Paired.of(a.tolist(), b.tolist()))

    print(f"\n{title}\n\n| Attack | Survivors: A, B, fastat | A / B | fastat / A | fastat / B |\n|---|--:|--:|--:|--:|")
    for name, a in first.items():
        b, mine = second[name], ours[name]
        counts = ", ".join(str(int(flags.sum())) for flags in (a, b, mine))
        print(f"| `{name}` | {counts} | {differing(a, b)} | {differing(mine, a)} | {differing(mine, b)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(VICTIMS))
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    measured = []
    for name in options.models:
        victim, model = VICTIMS[name], load(name, options.data, options.folder)
        x, y = sample(options.data, victim.images)
        seeds = [stock(model, x, y, victim.eps, seed, options.folder / name) for seed in (0, 1)]
        model = widened(model) if victim.widen else model
        ours = fastat.evaluate(model, x, y, eps=victim.eps, attacks=list(seeds[0]), keep_examples=True)
        for attack, examples in ours.examples.items():
            assert torch.equal(model(examples).argmax(1) == y, ours.robust[attack])
            assert (examples - x).abs().max() <= victim.eps + 1e-6 and examples.min() >= 0 and examples.max() <= 1
        measured.append([ours.robust, *seeds])
        facts = f"{ours.attacks['autoattack']['precision']}; screen {ours.attacks['screen']['tally']}; {ours.warnings}"
        show(f"{name}: {int(ours.robust['clean'].sum())} of {len(x)} correct; {facts}", *measured[-1])
    pooled = [
        {name: torch.cat([one[name] for one in side]) for name in side[0]} for side in zip(*measured, strict=True)
    ]
    show(f"All {len(pooled[0]['clean'])} images", *pooled)


if __name__ == "__main__":
    main()
