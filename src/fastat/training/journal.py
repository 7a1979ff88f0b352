"""What a run has measured so far, and the checkpoints that it keeps."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fastat.formats.base import Record
from fastat.formats.run import (
    CHECKS_FILE,
    METRICS_FILE,
    RUN_FILE,
    Candidate,
    Check,
    Cost,
    Epoch,
    Event,
    Rollback,
    RunRecord,
    candidate_path,
)
from fastat.models.classifier import Classifier
from fastat.models.weights import save_weights
from fastat.progress import console
from fastat.training.average import Average
from fastat.training.collapse import judge


class Costs(Record):
    """Of the epoch under way."""

    training: Cost = Cost()
    detector: Cost = Cost()
    validation: Cost = Cost()
    saving: Cost = Cost()
    compiling: Cost = Cost()


class History(Record):
    run: RunRecord
    epochs: list[Epoch] = []
    checks: list[Check] = []
    costs: Costs = Costs()
    peaks: dict[float, float] = {}  # of PGD-10 accuracy, by radius


class Journal:
    def __init__(self, run: RunRecord, model: Classifier, average: Average | None, *, speaks: bool) -> None:
        self.history, self.model, self.average, self.speaks = History(run=run), model, average, speaks
        self.kept: dict[str, dict[str, Tensor]] = {}

    def add_check(self, check: Check) -> None:
        self.history.checks.append(check)
        epoch = -(-check.step // self.history.run.steps_per_epoch)
        seen = Candidate(epoch=epoch, step=check.step, split="validation", images=check.images, score=check.pgd10)
        if self.average is None:  # else the run is judged by its average, which checks do not measure
            self._watch(seen, check.eps)

    def add_rollback(self, step: int, to_step: int) -> None:
        self.history.run.rollbacks.append(Rollback(step=step, to_step=to_step))
        self._say(f"rollback at step {step}, to the weights of step {to_step}")

    def add_epoch(self, epoch: Epoch, images: int) -> None:
        """Record an epoch that was validated on so many images. A tie goes to the later epoch, then to the average."""
        run = self.history.run
        self.history.epochs.append(epoch)
        seconds = epoch.training.seconds + epoch.detector.seconds
        run.train_seconds += seconds
        run.compile_seconds += epoch.compile_seconds
        remarks = " (averaged)" * epoch.averaged
        compiling = f", and {epoch.compile_seconds:.1f} s compiling" if epoch.compile_seconds else ""
        self._say(
            f"epoch {epoch.epoch}/{run.settings['epochs']}  loss {epoch.loss:.3f}  clean {epoch.val_clean:.1%}  "
            f"pgd-10 {epoch.val_pgd10:.1%}{remarks}  {seconds:.1f} s{compiling}"
        )
        split = run.settings["select_on"]
        score, averaged = epoch.val_pgd10, epoch.averaged
        seen = Candidate(epoch=epoch.epoch, step=epoch.step, split=split, images=images, score=score, averaged=averaged)
        attacked = epoch.delta_l2 > 0 and epoch.eps == run.settings["eps"]
        self._watch(seen, run.settings["eps"], fit=max(1 - epoch.attack_success, 0) * attacked)
        better, best = seen, run.candidates.get("best")
        if epoch.unaveraged_pgd10 is not None and epoch.unaveraged_pgd10 > seen.score:
            better = seen.model_copy(update={"score": epoch.unaveraged_pgd10, "averaged": False})
        if epoch.selectable and (best is None or better.score >= best.score):
            self._keep("best", better)
        if epoch.step == run.total_steps:
            self._keep("last", seen)

    def _watch(self, seen: Candidate, eps: float, fit: float = 0.0) -> None:
        run, peaks = self.history.run, self.history.peaks
        peak = run.collapse.peak if run.collapse else peaks.get(eps, 0.0)
        kind = judge(seen.score, seen.images, peak, len(run.data.classes), run.collapse is not None, fit)
        peaks[eps] = max(peaks.get(eps, 0.0), seen.score)
        if kind:
            run.events.append(Event(kind=kind, step=seen.step, epoch=seen.epoch, accuracy=seen.score, peak=peak))
            self._say(f"{kind} at step {seen.step}: pgd-10 {seen.score:.1%}, against a peak of {peak:.1%}")
        if kind == "recovery" and "recovered" not in self.kept:
            self._keep("recovered", seen)

    def _keep(self, name: str, seen: Candidate) -> None:
        self.history.run.candidates[name] = seen
        with self.average.in_model() if self.average and seen.averaged else nullcontext():
            self.kept[name] = {key: torch.clone(tensor) for key, tensor in self.model.network.state_dict().items()}

    def _say(self, line: str) -> None:
        if self.speaks:
            console.print(line)

    def publish(self, folder: Path) -> None:
        """Write the files that others read. run.json comes last, so what it says is on disk."""
        history = self.history
        for name, tensors in self.kept.items() if history.run.finished else ():
            save_weights(candidate_path(folder, name), self.model.architecture, tensors)
        Epoch.write_lines(folder / METRICS_FILE, history.epochs)
        Check.write_lines(folder / CHECKS_FILE, history.checks)
        history.run.write(folder / RUN_FILE)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history.model_dump_json(), "kept": self.kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.kept = History.model_validate_json(state["history"]), state["kept"]
