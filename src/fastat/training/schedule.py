"""The learning rate and the radius over a run."""

import numpy as np

from fastat.config.settings import Settings
from fastat.methods.toolkit.context import Clock
from fastat.threat import Ball


def make_clock(settings: Settings, steps_per_epoch: int) -> Clock:
    """Fractions of the run become whole steps. The second stage always gets an epoch."""
    total = settings.epochs * steps_per_epoch
    drops = tuple(round(share * total) for share in settings.drops)
    return Clock(settings.epochs, steps_per_epoch, drops, min(round(settings.switch * total), total - steps_per_epoch))


def learning_rate(settings: Settings, clock: Clock) -> float:
    if settings.schedule == "step":
        return settings.lr * 0.1**clock.drops_passed
    # Read at the middle of the step, so that no step has a rate of 0.
    return float(np.interp((clock.step + 0.5) / clock.total, [0, settings.peak, 1], [0, settings.lr, 0]))


def training_ball(settings: Settings, clock: Clock) -> Ball:
    return Ball(settings.early_eps if settings.early_eps is not None and clock.step < clock.switch else settings.eps)
