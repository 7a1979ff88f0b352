"""Ordinary training."""

import torch

from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method, Step


class Standard(Method, capturable=True):
    """Ordinary training on clean images."""

    def step(self, ctx: Context, batch: Batch) -> Step:
        return self.fit(ctx, batch, torch.zeros_like(batch.x))
