"""Work on files in threads, a bounded way ahead of its consumer."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fastat.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK = 128  # small files cost less to read than to hand to a thread one by one


def cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prefetch(work: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Generator[Result, None, None]:
    """`map`, with at most `ahead` results under way. Closing it drops the queued work and joins the threads."""
    pool = ThreadPoolExecutor(cores(), thread_name_prefix="fastat-data")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_all(label: str, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of every item, in order, with a progress bar."""
    chunks = (items[start : start + CHUNK] for start in range(0, len(items), CHUNK))
    results: list[Result] = []
    with progress(label, len(items)) as advance:
        for done in prefetch(lambda chunk: [work(item) for item in chunk], chunks, 2 * cores()):
            results += done
            advance(len(done))
    return results
