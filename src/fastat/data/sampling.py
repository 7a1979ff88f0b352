"""Subsets of a split."""

import torch
from torch import Tensor

from fastat.data.draws import balanced_order


def balanced_sample(labels: Tensor, count: int, seed: int) -> Tensor:
    """Sorted CPU indices of `count` images, or of all if there are fewer, spread evenly over the classes.

    A sample is a subset of every larger one with the same seed.
    """
    return torch.from_numpy(balanced_order(labels.cpu().numpy(), seed)[:count]).sort().values
