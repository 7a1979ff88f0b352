"""AutoAttack. Every step is the `pyautoattack` package's; this file schedules its runs and answers its queries.

The package goes on attacking an image that is broken, and spends whole passes on the clean images between its runs.
Here each run gets the images that are left, and ends when none is.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from fastat.attacks.hunt import Hunt, Oracle
from fastat.attacks.losses import cross_entropy, margin, targeted_dlr, targeted_margin
from fastat.attacks.passes import Loss, by_row
from fastat.threat import ROUNDING

STANDARD = ("apgd-ce", "apgd-t", "fab-t", "square")
STEPS, TARGETS, QUERIES = 100, 9, 5000

# Square keeps a change only if the margin grows, often by less than the rounding noise. In bf16 it ends up to
# 9 noises short of where it ends in fp32.
SQUARE_DOUBT = 40.0
FAB_REACH = 1.25  # FAB is always at the boundary. It runs in fp32 once it comes within this many radii of the image.
FAB_NUDGE = 0.01  # in radii


class _AllBroken(Exception):
    """Ends a run of the package early."""


def autoattack(
    hunt: Hunt,
    images: Tensor,
    parts: Sequence[str] = STANDARD,
    steps: int = STEPS,
    targets: int = TARGETS,
    queries: int = QUERIES,
) -> None:
    """Run `parts` in turn on those of `images` that are left, and tally what each broke."""
    seed = draw_seed(hunt)
    clean = hunt.target.fast.exact(hunt.x)
    ranked = clean.sort(dim=1).indices.flip(1)[:, 1:]

    def remaining(runs: int) -> Iterator[tuple[int, Tensor]]:
        for number in range(min(runs, hunt.target.classes - 1)):
            if len(left := images[~hunt.broken[images]]):
                yield number, left

    for part in parts:
        before = int(hunt.broken.sum())
        torch.default_generator.manual_seed(seed)
        for rank, left in remaining(targets if part.endswith("-t") else 1):
            if part == "square":
                square(Oracle(hunt, left, SQUARE_DOUBT), queries)
            elif part == "fab-t":
                fab(Oracle(hunt, left, -torch.inf), steps, clean[left], rank)
            else:
                apgd(Oracle(hunt, left), steps, ranked[left, rank] if part == "apgd-t" else None)
        hunt.tally[f"broken by {part}"] += int(hunt.broken.sum()) - before


def draw_seed(hunt: Hunt) -> int:
    """For torch's default CPU generator, which the package draws from on every device."""
    return int(torch.randint(2**31, (), generator=hunt.generator, device=hunt.x.device))


def _standard(oracle: Oracle) -> Any:
    """The package's attacks with their standard settings, and no model."""
    from pyautoattack import AutoAttack

    return AutoAttack(None, eps=oracle.hunt.target.ball.eps, norm="Linf", seed=0, device=oracle.x.device)


def _ask(oracle: Oracle, points: Tensor, loss: Loss | None = None, only: Tensor | None = None) -> tuple[Tensor, Tensor]:
    answer = oracle.ask(points.detach(), loss, only)
    if not oracle.open.any():
        raise _AllBroken
    return answer


def apgd(oracle: Oracle, steps: int, targets: Tensor | None) -> None:
    """One run of Auto-PGD: on cross-entropy, or on the DLR loss towards `targets`."""
    loss = by_row(cross_entropy, oracle.y) if targets is None else by_row(targeted_dlr, oracle.y, targets)
    every_row = torch.arange(len(oracle.y), device=oracle.y.device)

    class Model:
        """The package's interface for a model that computes its own gradients, of whichever loss."""

        def get_logits_loss_grad_xent(self, points: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            logits, gradient = _ask(oracle, points, loss)
            return logits, loss(logits, every_row), gradient.nan_to_num()

    attack = _standard(oracle).apgd
    attack.model, attack.is_tf_model, attack.n_iter = Model(), True, steps
    attack.init_hyperparam(oracle.x)
    with suppress(_AllBroken):
        attack.attack_single_run(oracle.x, oracle.y)


def fab(oracle: Oracle, steps: int, clean: Tensor, rank: int) -> None:
    """One run of targeted FAB, towards the other class of this `rank`, from 0, in the `clean` logits."""
    x, y, hunt, ball = oracle.x, oracle.y, oracle.hunt, oracle.hunt.target.ball
    started = False

    def linearise(points: Tensor, _: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        nonlocal started
        loss = by_row(targeted_margin, y, targets)
        # The first step decides how near a row comes, so it is taken in fp32.
        logits, gradient = _ask(oracle, points, loss) if started else oracle.fast.exact.gradient(points, loss)
        started = True
        return targeted_margin(logits, y, targets)[:, None], gradient[:, None]

    def classify(points: Tensor) -> Tensor:
        if not started:
            return y
        oracle.precise |= (points - x).abs().flatten(1).amax(1) <= FAB_REACH * ball.eps
        return _ask(oracle, points)[0].argmax(1)

    attack = _standard(oracle).fab
    attack.n_iter, attack.target_class = steps, rank + 2
    attack.predict, attack._get_predicted_label = lambda _: clean, classify
    attack.get_diff_logits_grads_batch_targeted = linearise
    with suppress(_AllBroken):
        attack.attack_single_run(x, y, is_targeted=True)
    # FAB's examples lie so near the boundary that the rounding of another batch could put them back.
    if len(broken := oracle.images[~oracle.open]):
        start, found = hunt.x[broken], hunt.found[broken]
        uphill = oracle.fast.exact.gradient(found, by_row(margin, hunt.y[broken]))[1].nan_to_num()
        hunt.submit(broken, start + ball.ascend(start, found - start, uphill, FAB_NUDGE * ball.eps))


def square(oracle: Oracle, queries: int) -> None:
    """One run of Square. A query that changes nothing in an image's best point is not put to the model."""
    best, lowest = torch.full_like(oracle.x, -1), oracle.x.new_full(oracle.y.shape, torch.finfo(torch.float32).max)

    def lead(points: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        """The true class's lead, kept above 0, or the package would drop the row."""
        nonlocal lowest
        changed = (points - best).abs_().flatten(1).amax(1) > ROUNDING
        leads = -margin(_ask(oracle, points, only=changed)[0], oracle.y)
        # A cheap lead is the lowest of many noisy ones. Unless it is raised, no exact one might ever beat it.
        leads = leads + 4 * oracle.fast.noise * ~oracle.precise
        leads = torch.where(changed, leads.nan_to_num(1).clamp(1e-30, 1e30), lowest)
        better = (leads < lowest).nonzero()[:, 0]
        best[better], lowest = points[better], lowest.minimum(leads)
        return leads.clone(), leads

    attack = _standard(oracle).square
    attack.n_queries, attack.margin_and_loss = queries, lead
    attack.init_hyperparam(oracle.x)
    with suppress(_AllBroken):
        attack.attack_single_run(oracle.x, oracle.y)
