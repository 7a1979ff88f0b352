"""Random numbers that are a pure function of a seed and an index, whatever the versions of NumPy and torch."""

import numpy as np
from numpy.typing import NDArray

from fastat.files import derive_seed


def uniform(seed: int, purpose: str, indices: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    """A row of `count` numbers in [0, 1) for each index: consecutive outputs of SplitMix64."""
    positions = (indices[:, None] * count + np.arange(1, count + 1)).astype(np.uint64)
    bits = positions * np.uint64(0x9E3779B97F4A7C15) + np.uint64(derive_seed(seed, purpose))
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 11) / 2.0**53


def balanced_order(labels: NDArray[np.int64], seed: int) -> NDArray[np.int64]:
    """A permutation that takes one random image of each class in turn, so that every prefix is balanced."""
    pick, turn = uniform(seed, "sample", np.arange(len(labels)), 2).T
    by_class = np.lexsort((pick, labels))
    grouped = labels[by_class]
    rank_in_class = np.arange(len(labels)) - np.searchsorted(grouped, grouped)
    return by_class[np.lexsort((turn[by_class], rank_in_class))]
