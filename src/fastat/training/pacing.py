"""When a run saves, and when it stops."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SPACING = 100  # a save that took t seconds is followed by 100 t of training, so saving costs about 1%
MID_EPOCH_SECONDS = 60
DISK_BYTES_PER_SECOND = 400e6  # assumed until a save has been timed
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGURG")  # Ctrl-C, the scheduler's kill, and its warning


class Pacer:
    """`every` fixes the seconds between saves; by default they follow from what a save costs."""

    def __init__(self, every: float | None) -> None:
        self.every = every
        self.last = time.monotonic()
        self.cost = 0.0
        self.signal: int | None = None

    def start(self, state_bytes: int) -> None:
        self.saved(state_bytes / DISK_BYTES_PER_SECOND)

    def due(self, epoch_ended: bool) -> bool:
        waited = time.monotonic() - self.last
        if self.every is not None:
            return waited >= self.every
        return waited >= max(SPACING * self.cost, 0 if epoch_ended else MID_EPOCH_SECONDS)

    def saved(self, seconds: float) -> None:
        self.last, self.cost = time.monotonic(), seconds

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Note a stop signal, for the loop to act on between steps. A second Ctrl-C stops at once."""

        def note(number: int, frame: object) -> None:
            if number == self.signal == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = number

        in_main = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, note) for number in signal.Signals if in_main and number.name in STOP_SIGNALS
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
