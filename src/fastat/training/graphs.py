"""Steps replayed as CUDA graphs."""

import gc
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fastat.formats.run import Cost
from fastat.methods.toolkit.context import Batch, Context

WARM_UPS = 2  # steps of a kind before it is captured: in them cuDNN tunes itself, and all lasting tensors are made

Work = Callable[[], None]


class Recorder:
    """Captures on one side stream, into one pool of memory. Graphs can share it: nothing in it outlives a step."""

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def warm_up(self, work: Work) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            work()
        torch.cuda.current_stream().wait_stream(self.stream)

    def capture(self, work: Work) -> Work:
        """Record the kernels of `work` without running them. Each replay draws from the generator's state of then."""
        gc.collect()  # freeing an earlier run's graphs during a capture would break it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream):
            work()
        return graph.replay


class Graphs:
    """Runs steps on batches of one size, with a graph for each phase and radius: all else in a sealed context is fixed.

    Warm-ups are the run's own steps, so nothing has to be undone. `apart` times captures, and each phase's first step,
    in which its passes are compiled.
    """

    def __init__(self, recorder: Recorder, apart: Callable[[], AbstractContextManager[object]]) -> None:
        self.recorder, self.apart = recorder, apart
        self.batch: Batch | None = None  # where the graphs read theirs
        self.phases: set[str] = set()
        self.warm_ups: Counter[tuple[str, float]] = Counter()
        self.replays: dict[tuple[str, float], tuple[Work, Cost]] = {}

    def run(self, step: Callable[[Context, Batch], None], ctx: Context, batch: Batch) -> None:
        key, batch, cost = (ctx.phase, ctx.ball.eps), self._place(batch), ctx.net.cost
        if self.warm_ups[key] < WARM_UPS:
            with nullcontext() if ctx.phase in self.phases else self.apart():
                self.recorder.warm_up(lambda: step(ctx, batch))
            self.phases.add(ctx.phase)
            self.warm_ups[key] += 1
            return
        if key not in self.replays:
            ctx.net.cost = Cost()  # passes are counted in Python, which a replay skips
            with self.apart():
                self.replays[key] = self.recorder.capture(lambda: step(ctx, batch)), ctx.net.cost
            ctx.net.cost = cost
        replay, passes = self.replays[key]
        replay()
        cost.forward += passes.forward
        cost.backward += passes.backward

    def _place(self, batch: Batch) -> Batch:
        tensors = {name: value for name, value in vars(batch).items() if isinstance(value, Tensor)}
        if self.batch is None:
            places: dict[str, Any] = {name: torch.empty_like(tensor) for name, tensor in tensors.items()}
            self.batch = replace(batch, **places)
        for name, tensor in tensors.items():
            getattr(self.batch, name).copy_(tensor)
        return self.batch
