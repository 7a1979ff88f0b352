"""The one definition of catastrophic overfitting, on validation PGD-10 accuracy."""

import math
from typing import Literal

COLLAPSED_BELOW = 1 / 4  # of the peak so far
RECOVERED_FROM = 1 / 2  # of that peak
LEARNED_MARGIN = 0.05  # a peak nearer than this to chance has nothing to lose
STANDARD_ERRORS = 4  # a smaller fall may be the noise of a few images


def judge(
    accuracy: float, images: int, peak: float, classes: int, collapsed: bool
) -> Literal["collapse", "recovery"] | None:
    """The event, if any, that a measurement on so many images amounts to."""
    if collapsed:
        return "recovery" if accuracy >= RECOVERED_FROM * peak else None
    noise = STANDARD_ERRORS * math.sqrt(peak * (1 - peak) / images)
    fell = accuracy < COLLAPSED_BELOW * peak and peak - accuracy > noise
    return "collapse" if fell and peak >= 1 / classes + LEARNED_MARGIN else None
