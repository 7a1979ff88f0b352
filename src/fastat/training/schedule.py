"""The learning rate, the momentum and the radius over a run."""

import math

import numpy as np

from fastat.config.settings import Settings
from fastat.methods.toolkit.context import Clock
from fastat.threat import Ball

STAIRS = 8


def make_clock(settings: Settings, steps_per_epoch: int) -> Clock:
    """Fractions of the run become whole steps. The second stage always gets an epoch."""
    total = settings.epochs * steps_per_epoch
    drops = tuple(round(share * total) for share in settings.drops)
    return Clock(settings.epochs, steps_per_epoch, drops, min(round(settings.switch * total), total - steps_per_epoch))


def learning_rate(settings: Settings, clock: Clock) -> float:
    if settings.schedule == "step":
        return settings.lr * 0.1**clock.drops_passed
    if settings.schedule == "cyclic":
        return settings.lr * _climbed(settings, clock)
    foot = 1 / 25 if _done(clock) < settings.peak else 1 / 25e4  # as in torch's OneCycleLR
    return settings.lr * (foot + (1 - foot) * _eased(_climbed(settings, clock)))


def cycled_momentum(settings: Settings, clock: Clock) -> float:
    """For one-cycle: it falls as the rate climbs. A setting of 0.9 goes from 0.95 to 0.85 and back."""
    swing = min(settings.momentum, 1 - settings.momentum)
    return settings.momentum + swing * (0.5 - _eased(_climbed(settings, clock)))


def _done(clock: Clock) -> float:
    return (clock.step + 0.5) / clock.total  # at the middle of the step, so that no step has a rate of 0


def _climbed(settings: Settings, clock: Clock) -> float:
    return float(np.interp(_done(clock), [0, settings.peak, 1], [0, 1, 0]))


def _eased(share: float) -> float:
    return (1 - math.cos(math.pi * share)) / 2


def training_ball(settings: Settings, clock: Clock) -> Ball:
    """The ramp is a staircase, since each radius needs a CUDA graph of its own."""
    eps = settings.early_eps if settings.early_eps is not None and clock.step < clock.switch else settings.eps
    if _done(clock) >= settings.ramp:
        return Ball(eps)
    return Ball(eps * math.floor(1 + (STAIRS - 1) * _done(clock) / settings.ramp) / STAIRS)
