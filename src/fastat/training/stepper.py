"""An ordinary step: what Python decides for it, then its work on the device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastat.attacks.losses import wrong
from fastat.methods.toolkit.context import Batch, Context
from fastat.methods.toolkit.method import Method
from fastat.training.average import Average
from fastat.training.compiling import compiled_passes
from fastat.training.graphs import Graphs
from fastat.training.update import Updater


class Stepper:
    """Every tensor that a step changes keeps its address for the whole run, as graphs need."""

    def __init__(self, method: Method, update: Updater, average: Average | None) -> None:
        self.method, self.update, self.average = method, update, average
        # Sums over this epoch's images: loss, misclassified examples and perturbation norms.
        self.totals = torch.zeros(3, dtype=torch.float64, device=update.ranks.device)
        self.lr = 0.0  # of the latest step
        self.graphs: Graphs | None = None
        self.compiled: Callable[[Tensor], Tensor] | None = None  # the model, for the steps that go through `graphs`

    def __call__(self, ctx: Context, batch: Batch) -> None:
        self._prepare(ctx)
        if self.method.capturable:
            ctx = ctx.sealed()  # on every device, so that a fault shows without a GPU
        if self.graphs is None or batch.size != ctx.batch_size:
            self._work(ctx, batch)
            return
        with compiled_passes(ctx.net, self.compiled):
            self.graphs.run(self._work, ctx, batch)

    def _prepare(self, ctx: Context) -> None:
        self.lr, ctx.phase = self.update.optimiser.prepare(ctx.clock), self.method.phase(ctx)
        for name, value in self.method.dials(ctx).items():
            if name not in ctx.dials:
                ctx.dials[name] = torch.zeros((), device=ctx.device)
            ctx.dials[name].fill_(value)
        if self.average:
            self.average.prepare(ctx.clock.step)

    def _work(self, ctx: Context, batch: Batch) -> None:
        updates = self.method.updates_per_batch()
        for _ in range(updates):
            step = self.update(ctx, batch)
            with torch.no_grad():
                fooled, norms = wrong(step.logits, batch.y), step.delta.flatten(1).norm(dim=1)
                self.totals += torch.stack([step.loss * len(batch.y), fooled.sum(), norms.sum()]).double() / updates
        if self.average:
            self.average.update(step.average)

    def learned(self) -> dict[str, Any]:
        """The model's tensors, with their momentum and average. They are the live ones, not copies."""
        return {
            "model": self.update.net.model.state_dict(),
            "velocities": self.update.optimiser.velocities,
            "average": self.average.tensors if self.average else [],
        }

    def restore(self, learned: dict[str, Any]) -> None:
        self.update.net.model.load_state_dict(learned["model"])
        live = self.learned()
        for name in "velocities", "average":
            for tensor, saved in zip(live[name], learned[name], strict=True):
                tensor.copy_(saved)
