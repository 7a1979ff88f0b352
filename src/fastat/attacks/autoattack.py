"""AutoAttack and its parts, run by the `pyautoattack` package."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fastat.attacks.pgd import Model
from fastat.threat import Ball

STANDARD = ("apgd-ce", "apgd-t", "fab-t", "square")
DLR_CLASSES = 4  # the targeted DLR loss reads the four largest logits


def autoattack(
    model: Model,
    x: Tensor,
    y: Tensor,
    generator: torch.Generator,
    *,
    ball: Ball,
    classes: int,
    parts: Sequence[str],
    steps: int,
    targets: int,
    queries: int,
) -> Tensor:
    """Run `parts` in turn, each on the images that are still correct. It reseeds torch's global generators."""
    from pyautoattack import AutoAttack

    seed = int(torch.randint(2**31, (), generator=generator, device=x.device))
    suite = AutoAttack(model, eps=ball.eps, norm="Linf", version="standard", seed=seed, device=x.device)
    suite.attacks_to_run = list(parts)
    suite.apgd.n_iter = suite.apgd_targeted.n_iter = suite.fab.n_iter = steps
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = targets
    suite.square.n_queries = queries
    if classes < DLR_CLASSES:
        targeted = suite.apgd_targeted
        targeted.dlr_loss_targeted = lambda logits, labels: (
            logits.gather(1, targeted.y_target[:, None]) - logits.gather(1, labels[:, None])
        )[:, 0]
    return suite.run_standard_evaluation(x, y, batch_size=len(x))[0]
