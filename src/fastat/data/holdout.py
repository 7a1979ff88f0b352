"""A test split for a source that has none."""

from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from fastat.data.content import Digests
from fastat.errors import FastatError

ONE_IN = 5


def hold_out(labels: NDArray[np.int64], digests: Digests, classes: list[str]) -> NDArray[np.bool_]:
    """Which images are for testing: from each class a fifth of the median class, but at most half of its own.

    Equal images count once and stay together. The choice follows the digests of the pixels, so it is as good as random
    and the same for every copy of the source.
    """
    if len(classes) < 2:
        raise FastatError(f"all images are of one class, '{classes[0]}'; a classifier needs two or more")
    _, first, picture, copies = np.unique(digests, return_index=True, return_inverse=True, return_counts=True)
    owner = labels[first]
    owner[picture[labels != owner[picture]]] = -1  # filed under two classes, so it has no right answer
    counts = np.bincount(owner[owner >= 0], minlength=len(classes))
    if counts.min() < 2:
        raise FastatError(
            f"class '{classes[counts.argmin()]}' needs at least two distinct images that no other class has, "
            "so that one can be held out for testing"
        )
    quotas = np.minimum(max(1, median_low(counts.tolist()) // ONE_IN), counts // 2)
    order = np.lexsort((copies > 1, owner))  # single images first, since copies would be scored twice
    starts = np.searchsorted(owner[order], np.arange(len(classes)))
    chosen = np.concatenate([order[start : start + quota] for start, quota in zip(starts, quotas, strict=True)])
    return np.isin(picture, chosen)
