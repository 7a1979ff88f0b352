"""The training loop. It knows no method by name."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch

from fastat.attacks.losses import wrong
from fastat.attacks.registry import FGSM, PGD_10
from fastat.config.spec import RunSpec
from fastat.errors import FastatError, Interrupted
from fastat.files import derive_seed
from fastat.formats.run import Check, Cost, Epoch, RunRecord
from fastat.hardware import reseed, synchronize
from fastat.methods.toolkit.context import Batch, Context
from fastat.models.classifier import Classifier
from fastat.progress import progress
from fastat.threat import Ball
from fastat.training.feed import Feed, Sets
from fastat.training.journal import Costs, Journal
from fastat.training.pacing import Pacer
from fastat.training.ranks import Ranks
from fastat.training.schedule import learning_rate, make_clock, training_ball
from fastat.training.state import STATE_FILE, save_state
from fastat.training.update import Updater
from fastat.training.validation import Validator

FINITE_EVERY = 100  # steps between reads of the loss; each read makes the host wait for the GPU
MONITOR_IMAGES = 128


class Loop:
    def __init__(self, spec: RunSpec, model: Classifier, sets: Sets, feed: Feed, ranks: Ranks, run: RunRecord):
        self.settings, self.method = spec.settings, spec.method
        self.model, self.sets, self.feed, self.ranks = model, sets, feed, ranks
        self.clock = make_clock(self.settings, len(feed.sizes))
        self.update = Updater(model, self.method, self.settings, run.hardware.precision, ranks)
        self.validator = Validator(model, model.architecture.classes, ranks)
        self.journal = Journal(run, model, speaks=ranks.first)
        self.ctx = Context(
            net=self.update.net,
            ball=training_ball(self.settings, self.clock),
            clock=self.clock,
            device=ranks.device,
            shape=sets.train.shape,
            images=len(sets.train),
            batch_size=self.settings.batch_size,
            largest_batch=max(feed.sizes),
            check=lambda images: self._check("detector", images),
            sum_ranks=ranks.sum,
        )
        self.method.setup(self.ctx)
        # Sums over this epoch's images: loss, misclassified examples and perturbation norms.
        self.totals = torch.zeros(3, dtype=torch.float64, device=ranks.device)
        self.lr, self.phase = 0.0, ""  # of the latest step
        self.since = time.perf_counter()

    @property
    def costs(self) -> Costs:
        return self.journal.history.costs

    def run(self, folder: Path, pacer: Pacer) -> None:
        """Train from the clock's step to the end, saving into `folder` on the way."""
        clock, run = self.clock, self.journal.history.run
        pacer.start(sum(memory.rows.nbytes for memory in self.ctx.memory.values()))
        self.since = time.perf_counter()
        with progress(run.method, clock.total, clock.step, shown=self.ranks.first) as advance:
            while clock.step < clock.total:
                for batch in self.feed.epoch(clock.epoch, clock.batch):
                    self.train_on(batch)
                    self._observe()
                    advance(1)
                    if clock.step < clock.total:
                        self._save_if_due(folder, pacer)
        run.step, run.finished = clock.step, True
        if self.ranks.first:
            self.journal.publish(folder)
            (folder / STATE_FILE).unlink(missing_ok=True)

    def train_on(self, batch: Batch) -> None:
        """An ordinary step. Nothing in it reads from the device."""
        ctx, clock, device = self.ctx, self.clock, self.ranks.device
        ctx.ball, ctx.net.cost = training_ball(self.settings, clock), self.costs.training
        if clock.batch == 0:
            reseed(device, self._seed("epoch"))
            self.method.start_epoch(ctx)
        reseed(device, self._seed("step", self.ranks.rank))
        self.lr, self.phase = learning_rate(self.settings, clock), self.method.phase(ctx)
        updates = self.method.updates_per_batch()
        for _ in range(updates):
            step = self.update(ctx, batch, self.lr)
            with torch.no_grad():
                fooled, norms = wrong(step.logits, batch.y), step.delta.flatten(1).norm(dim=1)
                self.totals += torch.stack([step.loss * len(batch.y), fooled.sum(), norms.sum()]).double() / updates
        clock.step += 1

    def _observe(self) -> None:
        clock, monitor_every = self.clock, self.settings.monitor_every
        if clock.step % FINITE_EVERY == 0:
            self._require_finite()
        self.method.after_batch(self.ctx)
        if monitor_every and clock.step % monitor_every == 0:
            self._check("monitor", MONITOR_IMAGES)
        if clock.batch == 0:
            self._end_epoch()

    def _check(self, by: Literal["detector", "monitor"], images: int) -> float:
        """PGD-10 accuracy on one random batch of held-out images, at the training radius."""
        split, seed, ball = self.sets.held_out, self._seed(by), self.ctx.ball
        drawn = torch.randperm(len(split), generator=torch.Generator().manual_seed(seed))[:images]
        attacks = [PGD_10] if by == "detector" else [PGD_10, FGSM]
        with self._apart(self.costs.detector if by == "detector" else self.costs.validation) as cost:
            self._require_finite()
            clean, pgd10, *fgsm = self.validator.accuracies(split, drawn, attacks, ball, seed, cost)
        self.journal.add_check(
            Check(
                step=self.clock.step,
                time=time.time(),
                by=by,
                images=len(drawn),
                eps=ball.eps,
                clean=clean,
                pgd10=pgd10,
                fgsm=fgsm[0] if fgsm else None,
                phase=self.phase,
            )
        )
        return pgd10

    def _end_epoch(self) -> None:
        split, costs = self.sets.selection, self.costs
        self._pool()
        with self._apart(costs.validation) as cost:
            everything, ball = torch.arange(len(split)), Ball(self.settings.eps)
            clean, pgd10 = self.validator.accuracies(split, everything, [PGD_10], ball, self._seed("validation"), cost)
        self._pool_costs()
        loss, success, norm = (self.totals / len(self.sets.train)).tolist()
        epoch = Epoch(
            epoch=self.clock.epoch,
            step=self.clock.step,
            time=time.time(),
            lr=self.lr,
            eps=self.ctx.ball.eps,
            loss=loss,
            attack_success=success,
            delta_l2=norm,
            val_clean=clean,
            val_pgd10=pgd10,
            selectable=self.method.selectable(self.ctx),
            training=costs.training,
            detector=costs.detector,
            validation=costs.validation,
            save_seconds=costs.saving.seconds,
        )
        self.journal.add_epoch(epoch, len(split))
        self.journal.history.costs = Costs()
        self.totals.zero_()

    def _save_if_due(self, folder: Path, pacer: Pacer) -> None:
        stop, due = self.ranks.any(pacer.signal is not None, pacer.due(self.clock.batch == 0))
        if not (stop or due):
            return
        self._charge(self.costs.training)
        self._pool()
        self.journal.history.run.step = self.clock.step
        if self.ranks.first:
            save_state(folder, self.state_dict())
            self.journal.publish(folder)
        self.ranks.any(False)  # no rank leaves before the state is on disk
        pacer.saved(self._charge(self.costs.saving))
        if pacer.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if stop:
            raise Interrupted(f"stopped and saved at step {self.clock.step} of {self.clock.total}; run again to resume")

    def _require_finite(self, weights: Sequence[torch.Tensor] = ()) -> None:
        finite = torch.stack([tensor.isfinite().all() for tensor in (self.totals, *weights)]).all()
        if any(self.ranks.any(not finite)):
            raise FastatError(
                f"the loss or its gradient is not finite by step {self.clock.step}; "
                "try a lower lr, clip_norm or precision=fp32"
            )

    def _pool(self) -> None:
        """Bring what the ranks hold apart together in the first one, so that it has the run's whole state."""
        self._require_finite(self.update.weights)  # a finite loss can still have spoilt them in its update
        for memory in self.ctx.memory.values():
            self.ranks.merge(memory)
        self.ranks.sum(self.totals).mul_(self.ranks.first)
        self._pool_costs()

    def _pool_costs(self) -> None:
        for cost in self.costs.training, self.costs.detector, self.costs.validation:
            passes = self.ranks.sum(torch.tensor([cost.forward, cost.backward])) * self.ranks.first
            cost.forward, cost.backward = passes.tolist()

    def _charge(self, cost: Cost) -> float:
        """Add the seconds since the last charge to `cost`."""
        synchronize(self.ranks.device)
        before, self.since = self.since, time.perf_counter()
        cost.seconds += self.since - before
        return self.since - before

    @contextmanager
    def _apart(self, cost: Cost) -> Iterator[Cost]:
        self._charge(self.costs.training)
        yield cost
        self._charge(cost)

    def _seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.seed, self.clock.step, *purpose)

    def state_dict(self) -> dict[str, Any]:
        """Random numbers are not in it: they follow from the seed and the step."""
        return {
            "model": self.model.state_dict(),
            "update": self.update.state_dict(),
            "memory": {name: memory.rows for name, memory in self.ctx.memory.items()},
            "notes": self.ctx.notes,
            "totals": self.totals,
            "journal": self.journal.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.update.load_state_dict(state["update"])
        for name, memory in self.ctx.memory.items():
            memory.rows.copy_(state["memory"][name])
        self.ctx.notes = state["notes"]
        self.journal.load_state_dict(state["journal"])
        self.clock.step = self.journal.history.run.step
        if self.ranks.first:
            self.totals.copy_(state["totals"])
        else:
            self.journal.history.costs = Costs()
