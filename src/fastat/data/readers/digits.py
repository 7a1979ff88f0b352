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
    whole, _ = canonical(Labelled(pixels, digits.target.astype(np.int64)))
    test, train = np.split(balanced_order(whole.labels, seed=0), [DATASETS["digits"].sizes["test"]])
    classes = [str(digit) for digit in digits.target_names]
    return Content(classes, {"train": whole.take(train), "test": whole.take(test)})
