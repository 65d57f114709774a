"""Sharing the pieces of a large job among the cores. NumPy lets go of the GIL while it computes."""

from __future__ import annotations

import collections
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

MOST_THREADS = 8


def cores() -> int:
    """How many threads to use: the cores that we may run on, or OMP_NUM_THREADS if that is lower."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(usable, MOST_THREADS, int(asked) if asked.isdigit() else usable))


@functools.cache
def _workers(process: int) -> tuple[int, queue.SimpleQueue[Callable[[], None]]]:
    """For each process its own, as threads do not survive a fork. An executor would refuse work at exit."""
    count, jobs = cores() - 1, queue.SimpleQueue[Callable[[], None]]()

    def serve() -> None:
        while True:
            jobs.get()()

    for _ in range(count):
        threading.Thread(target=serve, daemon=True).start()
    return count, jobs


def shared_map(function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    """`list(map(function, pieces))`. The caller takes pieces too, so it never waits for a worker to wake."""
    results: list[Any] = [None] * len(pieces)
    waiting, done = collections.deque(range(len(pieces))), queue.SimpleQueue[BaseException | None]()

    def work(expected: type[BaseException] = BaseException) -> None:
        while True:
            try:
                i = waiting.popleft()  # unlike a shared iterator, this is safe without the GIL
            except IndexError:
                return
            try:
                results[i] = function(pieces[i])
                done.put(None)
            except expected as error:
                done.put(error)

    count, jobs = _workers(os.getpid())
    for _ in range(min(count, len(pieces) - 1)):
        jobs.put(functools.partial(contextvars.copy_context().run, work))  # with the caller's np.errstate
    work(Exception)
    for error in [done.get() for _ in pieces]:
        if error:
            raise error
    return results
