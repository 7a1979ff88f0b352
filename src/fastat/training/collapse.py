"""The one definition of catastrophic overfitting, on validation PGD-10 accuracy."""

import math
from typing import Literal

OF_PEAK = 1 / 4  # below this share of its peak so far, accuracy has collapsed
OF_FIT = 1 / 20  # or of the accuracy on the method's own examples, which catches a collapse that comes before any peak
RECOVERED = 1 / 2  # of the peak
PEAK_MARGIN, FIT_MARGIN = 0.05, 0.15  # a level nearer than this to chance shows nothing learned
STANDARD_ERRORS = 4  # a smaller gap may be the noise of a few images


def judge(
    accuracy: float, images: int, peak: float, classes: int, collapsed: bool, fit: float = 0.0
) -> Literal["collapse", "recovery"] | None:
    """The event, if any, that a measurement on so many images amounts to.

    `fit` is the accuracy on the epoch's adversarial training examples, where they had the same radius.
    """
    chance = 1 / classes
    if collapsed:
        return "recovery" if accuracy >= max(RECOVERED * peak, chance + PEAK_MARGIN) else None

    def far_below(level: float, share: float, margin: float) -> bool:
        noise = STANDARD_ERRORS * math.sqrt(level * (1 - level) / images)
        return level >= chance + margin and accuracy < share * level and level - accuracy > noise

    return "collapse" if far_below(peak, OF_PEAK, PEAK_MARGIN) or far_below(fit, OF_FIT, FIT_MARGIN) else None
