"""Replayed and compiled steps against eager ones. On the CPU, a tape of operators stands in for a CUDA graph."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fastat.config.spec import resolve
from fastat.hardware import choose_device, true_fp32
from fastat.methods.fgsm import FgsmRs
from fastat.methods.registry import METHODS
from fastat.training.compiling import choose_level, compile_model
from fastat.training.graphs import Graphs
from fastat.training.ranks import Ranks

CAPTURABLE = [name for name, method in METHODS.items() if method.capturable]
# Everything that can change during a run does: rate, momentum, radius, the average's warm-up, and GAT's weight.
CHANGING = {"schedule": "one-cycle", "drops": [0.5, 0.6], "early_eps": 0.1, "switch": 0.5, "average": 0.6, "ramp": 0}


class Tape(TorchDispatchMode):
    """Like a graph, it repeats operators with the scalars and addresses that it saw, and runs no other Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **kwargs or {})
        if not operator.is_view and torch.Tag.inplace_view not in operator.tags:
            self.calls.append((operator, args, kwargs or {}, results))
        return results

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operator, args, kwargs, results in self.calls if self.replays > 1 else ():  # recording ran it once
            for old, new in zip(tree_leaves(results), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


class TapeRecorder:
    def __init__(self):
        self.tapes = []

    def warm_up(self, work):
        work()

    def capture(self, work):
        self.tapes.append(Tape())
        with self.tapes[-1]:
            work()
        return self.tapes[-1].replay


def trained(loop):
    """All that the steps of a whole run leave behind. A scripted check turns FastAdv+ and sprint to PGD and back."""
    loop.ctx.check, loop.ctx.held_out = lambda images: 0.99 * (loop.clock.step % 2), 3
    for epoch in range(loop.clock.epochs):
        for batch in loop.feed.epoch(epoch, 0):
            loop.train_on(batch)
            loop.method.after_batch(loop.ctx)
    state = {key: loop.state_dict()[key] for key in ("model", "velocities", "average", "memory", "scaler", "totals")}
    return state | {"passes": [loop.costs.training.forward, loop.costs.training.backward]}


def long_loop(method, **settings):
    """Two epochs of nine whole batches and a short one."""
    sizes = {"data": tiny.images(46), "epochs": 2, "batch_size": 4, "lr": 0.01}
    return tiny.make_loop(method, **tiny.eventful(method) | CHANGING | sizes | settings)


def taped(loop):
    loop.stepper.graphs = Graphs(TapeRecorder(), nullcontext)
    return loop


@pytest.mark.parametrize(
    ("method", "settings"),
    [*((method, {}) for method in CAPTURABLE), ("fgsm-mep", {"precision": "fp16", "clip_norm": 1})],
    ids=str,
)
def test_replays_change_no_bit(method, settings):
    loop = taped(long_loop(method, **settings))
    tiny.assert_identical(trained(loop), trained(long_loop(method, **settings)))
    assert sum(tape.replays > 1 for tape in loop.stepper.graphs.recorder.tapes) >= 2


def test_a_tape_does_go_stale_on_a_number_from_python(monkeypatch):
    calls = []

    class Counting(FgsmRs, capturable=True):
        def start(self, ctx, batch):
            calls.append(1)
            return super().start(ctx, batch) / len(calls)

    monkeypatch.setitem(METHODS, "counting", Counting)
    replayed = trained(taped(long_loop("counting")))
    calls.clear()
    assert not torch.equal(replayed["totals"], trained(long_loop("counting"))["totals"])


@pytest.mark.parametrize("read", [lambda ctx: ctx.clock.epoch, lambda ctx: ctx.notes["a"], lambda ctx: ctx.check(2)])
def test_a_capturable_step_cannot_read_where_the_run_stands(read, monkeypatch):
    class Reading(FgsmRs, capturable=True):
        def start(self, ctx, batch):
            return read(ctx) * batch.x

    monkeypatch.setitem(METHODS, "reading", Reading)
    loop = tiny.make_loop("reading")
    with pytest.raises(RuntimeError, match="`phase` or `dials`"):
        loop.train_on(next(loop.feed.epoch(0, 0)))


def test_captures_and_first_steps_are_timed_apart(monkeypatch, tmp_path):
    """On a clock that only work in Python advances: by 1 for each eager step, and for each capture."""
    now = SimpleNamespace(value=0)
    monkeypatch.setattr("fastat.training.stopwatch.time", SimpleNamespace(perf_counter=lambda: now.value))
    monkeypatch.setattr("fastat.training.loop.Recorder", TapeRecorder)
    loop = long_loop("standard")
    loop.level = "graphs"
    loop.model.register_forward_hook(lambda model, *_: setattr(now, "value", now.value + model.training))
    history = tiny.finish(loop, tmp_path)
    # Each epoch has its own radius: two warm-ups, a capture and a short batch. Only the very first step compiles.
    assert [(epoch.compile_seconds, epoch.training.seconds) for epoch in history.epochs] == [(2, 2), (1, 3)]
    assert (history.run.compiled, history.run.compile_seconds, history.run.train_seconds) == ("graphs", 3, 5)


@pytest.mark.parametrize(
    ("changes", "level"),
    [
        ({}, "full"),
        ({"epochs": 2}, "graphs"),
        ({"epochs": 2, "compile": "full"}, "full"),
        ({"compile": "eager"}, "eager"),
        ({"precision": "fp32"}, "eager"),
        ({"device": "cpu", "compile": "full"}, "eager"),
        ({"ranks": 2, "compile": "full"}, "eager"),
        ({"backbone": None, "compile": "full"}, "eager"),
        *(({"method": method, "compile": "full"}, "eager") for method in ("fgsm-ga", "nuat", "heir")),
    ],
    ids=str,
)
def test_which_runs_are_compiled(changes, level, monkeypatch):
    monkeypatch.setitem(METHODS, "heir", type("Heir", (FgsmRs,), {"__module__": __name__}))
    given = {"method": "fgsm-mep", "backbone": "resnet18", "device": "cuda", "ranks": 1} | changes
    ranks = Ranks(torch.device(given.pop("device")), 0, given.pop("ranks"))
    spec = resolve(given.pop("method"), given.pop("backbone"), None, "cifar10", given)
    assert choose_level(spec, ranks, 49_000) == level


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fgsm-mep", "gat"])
@tiny.float64()
def test_compiled_passes_match_eager_ones(method):
    """Between them: a pass that is differentiated twice, and passes in eval mode and without gradients."""
    loop, modules = long_loop(method), []
    loop.stepper.graphs = SimpleNamespace(run=lambda step, ctx, batch: step(ctx, batch))

    def backend(module, inputs):
        modules.append(module)
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    with true_fp32(loop.ranks.device, tune=True):
        loop.stepper.compiled = compile_model(loop.ctx.net, loop.ranks.device, backend)
        tiny.assert_equal_in_float64(trained(loop), trained(long_loop(method)))
    assert len(modules) == 1 + {"fgsm-mep": 2, "gat": 3}[method]  # the trial, and each kind of pass once


@pytest.mark.slow
def test_a_compiler_that_does_not_work_is_left_out():
    def broken(module, inputs):
        raise OSError("no C compiler")

    assert compile_model(tiny.make_loop("standard").ctx.net, torch.device("cpu"), broken) is None


def on_gpu(method, level, **settings):
    """Loops leave the user's module uncompiled, but the tiny network is safe."""
    loop = long_loop(method, ranks=Ranks(choose_device("cuda")), **settings)
    loop.level = level
    with torch.backends.cudnn.flags(enabled=False):  # whose kernels need not repeat themselves exactly
        loop.start()
        state = copy.deepcopy(trained(loop))
    assert loop.level == level
    assert level == "eager" or len(loop.stepper.graphs.replays) >= 2
    return state


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
@pytest.mark.parametrize("method", CAPTURABLE)
def test_cuda_graphs_match_eager_steps(method, precision):
    torch.testing.assert_close(*(on_gpu(method, level, precision=precision) for level in ("graphs", "eager")))


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["fgsm-mep", "gat"])
def test_compiled_cuda_graphs_follow_eager_steps(method):
    """Fused kernels round in their own way, and that turns the odd sign of a gradient."""
    ours, eager = (on_gpu(method, level) for level in ("full", "eager"))
    assert ours["passes"] == eager["passes"]
    torch.testing.assert_close(ours["model"], eager["model"], rtol=0.01, atol=2e-3)
