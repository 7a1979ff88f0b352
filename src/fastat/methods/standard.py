"""Ordinary training."""

import torch

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step, fit


class Standard(Method):
    """Ordinary training on clean images."""

    def step(self, ctx: Context, batch: Batch) -> Step:
        return fit(ctx, batch, torch.zeros_like(batch.x))
