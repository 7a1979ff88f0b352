"""The 8×8 digits that scikit-learn ships."""

import numpy as np

from fastat.data.catalog import DATASETS
from fastat.data.content import Content, Labelled, canonical
from fastat.data.draws import balanced_order

LEVELS = 16  # the brightest pixel


def read() -> Content:
    from sklearn.datasets import load_digits  # slow to import, and no other data set needs it

    digits = load_digits()
    pixels = np.rint(digits.images[:, None] * 255 / LEVELS).astype(np.uint8)
    images, labels = canonical(Labelled(pixels, digits.target.astype(np.int64)))
    test, train = np.split(balanced_order(labels, seed=0), [DATASETS["digits"].sizes["test"]])
    splits = {"train": Labelled(images[train], labels[train]), "test": Labelled(images[test], labels[test])}
    return Content([str(digit) for digit in digits.target_names], splits)
