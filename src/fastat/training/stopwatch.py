"""Wall-clock time, shared out between training and all that is reported apart from it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fastat.formats.run import Cost
from fastat.hardware import synchronize


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.device, self.since = device, time.perf_counter()

    def charge(self, cost: Cost) -> float:
        """Add the seconds since the last charge to `cost`. It waits for the device."""
        synchronize(self.device)
        before, self.since = self.since, time.perf_counter()
        cost.seconds += self.since - before
        return self.since - before

    @contextmanager
    def apart(self, cost: Cost, otherwise: Cost) -> Iterator[Cost]:
        """Charge the block to `cost`, and the time before it to `otherwise`."""
        self.charge(otherwise)
        yield cost
        self.charge(cost)
