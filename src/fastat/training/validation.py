"""Accuracy during training. It is judged in fp32, and changes nothing in the model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fastat.attacks.fast_copy import TRIAL_IMAGES, speed_up
from fastat.attacks.hunt import attempt
from fastat.attacks.registry import Attack
from fastat.attacks.target import Target, chunk_size
from fastat.data.splits import Split
from fastat.files import derive_seed
from fastat.formats.run import Cost
from fastat.hardware import true_fp32
from fastat.models.classifier import frozen
from fastat.threat import Ball, to_pixels
from fastat.training.ranks import Ranks


class Validator:
    def __init__(self, model: nn.Module, classes: int, ranks: Ranks, precision: str) -> None:
        """`precision` is the run's setting: with fp32, the search is in fp32 too."""
        self.model, self.classes, self.ranks = model, classes, ranks
        self.precision = "fp32" if precision == "fp32" else "auto"

    def accuracies(
        self, split: Split, indices: Tensor, attacks: Sequence[Attack], ball: Ball, seed: int, cost: Cost
    ) -> list[float]:
        """Clean accuracy, then one per attack, the same on all ranks. This rank's passes are added to `cost`."""
        counts = torch.zeros(1 + len(attacks), dtype=torch.int64)
        chunks = list(enumerate(indices.split(chunk_size(split.shape))))
        self.ranks.share_buffers(self.model)
        with frozen(self.model), true_fp32(self.ranks.device):
            trial = to_pixels(split.take(indices[:TRIAL_IMAGES]).contiguous())
            target = Target(*speed_up(self.model, trial, self.precision), self.classes, ball, self.ranks.device)
            for passes in filter(None, (target.model, target.fast.exact, target.fast.cheap)):
                passes.cost = cost
            for number, chunk in chunks[self.ranks.rank :: self.ranks.count]:
                x, y = to_pixels(split.take(chunk).contiguous()), split.labels[chunk].to(self.ranks.device)
                correct = target.correct(x, y)
                robust = [attempt(target, attack, x, y, correct, derive_seed(seed, number))[0] for attack in attacks]
                counts += torch.stack([correct, *robust]).sum(1).cpu()
        return [count / len(indices) for count in self.ranks.sum(counts).tolist()]
