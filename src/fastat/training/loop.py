"""The training loop. It knows no method by name."""

import copy
import signal
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import torch

from fastat.attacks.registry import FGSM, PGD_10
from fastat.config.spec import RunSpec
from fastat.data.splits import TensorSplit
from fastat.errors import FastatError, Interrupted
from fastat.files import derive_seed
from fastat.formats.run import Check, Cost, Epoch, RunRecord
from fastat.hardware import reseed
from fastat.methods.toolkit.context import Batch, Context
from fastat.models.classifier import Classifier
from fastat.progress import progress
from fastat.threat import Ball
from fastat.training.average import Average
from fastat.training.compiling import choose_level, compile_model
from fastat.training.feed import Feed, Sets
from fastat.training.graphs import Graphs, Recorder
from fastat.training.journal import Costs, Journal
from fastat.training.pacing import Pacer
from fastat.training.ranks import Ranks
from fastat.training.schedule import make_clock, training_ball
from fastat.training.state import STATE_FILE, save_state
from fastat.training.stepper import Stepper
from fastat.training.stopwatch import Stopwatch
from fastat.training.update import Updater
from fastat.training.validation import Validator

FINITE_EVERY = 100  # steps between reads of the loss; each read makes the host wait for the GPU
MONITOR_IMAGES = 128


class Loop:
    def __init__(self, spec: RunSpec, model: Classifier, sets: Sets, feed: Feed, ranks: Ranks, run: RunRecord):
        settings, method = spec.settings, spec.method
        self.settings, self.method = settings, method
        self.model, self.sets, self.feed, self.ranks = model, sets, feed, ranks
        self.clock, self.stopwatch = make_clock(settings, len(feed.sizes)), Stopwatch(ranks.device)
        self.update = Updater(model, method, settings, run.hardware.precision, ranks)
        self.average = None if settings.average is None else Average(model, settings.average)
        self.stepper = Stepper(method, self.update, self.average)
        self.totals, self.level = self.stepper.totals, choose_level(spec, ranks, len(sets.train))
        self.validator = Validator(model, model.architecture.classes, ranks, settings.precision)
        self.journal = Journal(run, model, self.average, speaks=ranks.first)
        self.healthy: dict[str, Any] | None = None  # what a rollback returns to
        self.ctx = Context(
            net=self.update.net,
            ball=training_ball(settings, self.clock),
            clock=self.clock,
            device=ranks.device,
            shape=sets.train.shape,
            classes=model.architecture.classes,
            images=len(sets.train),
            held_out=len(sets.held_out),
            batch_size=settings.batch_size,
            largest_batch=max(feed.sizes),
            largest_eps=max(settings.eps, settings.early_eps or 0),
            crop=settings.crop if isinstance(sets.train, TensorSplit) else None,
            compact=settings.precision != "fp32",
            average=settings.average,
            check=lambda images: self._check("detector", images),
            keep_weights=self._keep_weights,
            roll_back=self._roll_back,
            sum_ranks=ranks.sum,
        )
        method.setup(self.ctx)

    @property
    def costs(self) -> Costs:
        return self.journal.history.costs

    def run(self, folder: Path, pacer: Pacer) -> None:
        """Train from the clock's step to the end, saving into `folder` on the way."""
        clock, run = self.clock, self.journal.history.run
        pacer.start(sum(memory.rows.nbytes for memory in self.ctx.memory.values()))
        self.start()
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

    def start(self) -> None:
        """Start the stopwatch, and set up the fast path on a GPU. Call it once, after any resume."""
        self.stopwatch.charge(Cost())
        if self.level != "eager":
            self.stepper.graphs = Graphs(Recorder(), lambda: self._apart(self.costs.compiling))
        if self.level == "full":
            with self._apart(self.costs.compiling):
                self.stepper.compiled = compile_model(self.ctx.net, self.ranks.device)
            self.level = "graphs" if self.stepper.compiled is None else "full"
        self.journal.history.run.compiled = self.level

    def train_on(self, batch: Batch) -> None:
        """An ordinary step. Nothing in it reads from the device."""
        ctx, clock, device = self.ctx, self.clock, self.ranks.device
        ctx.ball, ctx.net.cost = training_ball(self.settings, clock), self.costs.training
        if clock.batch == 0:
            reseed(device, self._seed("epoch"))
            self.method.start_epoch(ctx)
        reseed(device, self._seed("step", self.ranks.rank))
        self.stepper(ctx, batch)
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
                phase=self.ctx.phase,
            )
        )
        return pgd10

    def _keep_weights(self) -> None:
        self._require_finite(self.update.weights)
        self.healthy = copy.deepcopy(self.stepper.learned()) | {"step": self.clock.step}

    def _roll_back(self) -> None:
        if self.healthy is None:
            raise RuntimeError("ctx.roll_back() needs an earlier ctx.keep_weights()")
        self.stepper.restore(self.healthy)
        self.journal.add_rollback(self.clock.step, self.healthy["step"])

    def _validate(self) -> list[float]:
        """Clean and PGD-10 accuracy of what the model holds, on all images that selection goes by."""
        split, ball, seed = self.sets.selection, Ball(self.settings.eps), self._seed("validation")
        return self.validator.accuracies(split, torch.arange(len(split)), [PGD_10], ball, seed, self.costs.validation)

    def _end_epoch(self) -> None:
        costs, both = self.costs, self.average and self.settings.select_from == "both"
        self._pool()
        with self._apart(costs.validation):
            with self.average.in_model() if self.average else nullcontext():
                clean, pgd10 = self._validate()
            self.ranks.share_buffers(self.model)
            unaveraged_clean, unaveraged_pgd10 = self._validate() if both else (None, None)
        self._pool_costs()
        loss, success, norm = (self.totals / len(self.sets.train)).tolist()
        epoch = Epoch(
            epoch=self.clock.epoch,
            step=self.clock.step,
            time=time.time(),
            lr=self.stepper.lr,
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
            compile_seconds=costs.compiling.seconds,
            averaged=self.average is not None,
            unaveraged_clean=unaveraged_clean,
            unaveraged_pgd10=unaveraged_pgd10,
        )
        self.journal.add_epoch(epoch, len(self.sets.selection))
        self.journal.history.costs = Costs()
        self.totals.zero_()

    def _save_if_due(self, folder: Path, pacer: Pacer) -> None:
        stop, due = self.ranks.any(pacer.signal is not None, pacer.due(self.clock.batch == 0))
        if not (stop or due):
            return
        self.stopwatch.charge(self.costs.training)
        self._pool()
        self.journal.history.run.step = self.clock.step
        if self.ranks.first:
            save_state(folder, self.state_dict())
            self.journal.publish(folder)
        self.ranks.any(False)  # no rank leaves before the state is on disk
        pacer.saved(self.stopwatch.charge(self.costs.saving))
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

    def _apart(self, cost: Cost) -> AbstractContextManager[Cost]:
        return self.stopwatch.apart(cost, otherwise=self.costs.training)

    def _seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.seed, self.clock.step, *purpose)

    def state_dict(self) -> dict[str, Any]:
        """Random numbers are not in it: they follow from the seed and the step."""
        return self.stepper.learned() | {
            "healthy": self.healthy,
            "scaler": self.update.scaler.state_dict(),
            "memory": {name: memory.rows for name, memory in self.ctx.memory.items()} | self.ctx.shared,
            "notes": self.ctx.notes,
            "totals": self.totals,
            "journal": self.journal.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stepper.restore(state)
        self.healthy = state["healthy"]
        self.update.scaler.load_state_dict(state["scaler"])
        for name, tensor in self.state_dict()["memory"].items():
            tensor.copy_(state["memory"][name])
        self.ctx.notes = state["notes"]
        self.journal.load_state_dict(state["journal"])
        self.clock.step = self.journal.history.run.step
        if self.ranks.first:
            self.totals.copy_(state["totals"])
        else:
            self.journal.history.costs = Costs()
