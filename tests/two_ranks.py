"""What each of torchrun's processes does for the tests of ranks. It leaves its findings in the folder it is given."""

import signal
import sys
from pathlib import Path
from unittest.mock import patch

import tiny
import torch
from interruptions import train, train_until

from fastat.methods.registry import METHODS
from fastat.threat import Ball
from fastat.training.ranks import join


def final_state(method, folder, ranks, module=None, **changes):
    loop = tiny.make_loop(method, module, ranks=ranks, **tiny.eventful(method) | changes)
    epochs = tiny.finish(loop, folder).epochs
    state, counted = loop.state_dict(), method != "liet"  # each rank makes LIET's passes on grey images
    figures = [
        [epoch.loss, epoch.attack_success, epoch.delta_l2, epoch.val_pgd10, epoch.training.forward * counted]
        for epoch in epochs
    ]
    return {key: state[key] for key in ("model", "average", "memory", "notes")}, figures


def fixed_signs(x):
    return (1000 * x + 1).sin().sign()


@tiny.float64()
def without_chance(method, folder, ranks):
    """A run with no BatchNorm, whose noise is a function of each image: then the ranks' number cannot matter."""
    with (
        patch.object(Ball, "uniform", lambda ball, x, generator=None: ball.eps * (1000 * x + 1).sin()),
        patch("fastat.methods.guided.signs", fixed_signs),
        patch("fastat.methods.sprint.signs", fixed_signs),
        patch.object(torch, "rand_like", lambda x: (3 * x + 1).sin().abs()),
        patch.object(torch, "randn_like", lambda x: (1000 * x + 1).sin()),
    ):
        return final_state(
            method, folder, ranks, tiny.network(batch_norm=False), eps=0.5 if method == "aaer" else 16 / 255
        )


def main(folder):
    ranks, findings = join("cpu"), {}
    for method in METHODS:
        findings[method] = {
            "ordinary": final_state(method, folder / "scratch", ranks, average=0.9, precision="bf16"),
            "without chance": without_chance(method, folder / "scratch", ranks),
        }
        train(folder / method / "whole", method)
        train_until(4, folder / method / "broken", method, by=None if ranks.first else signal.SIGTERM)
        train(folder / method / "broken", method)
    torch.save(findings, folder / f"{ranks.rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
