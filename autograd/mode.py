"""How operations run in the current thread."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool = True  # whether results remember where they came from
    watcher: Any = None  # is shown each result and gradient, under detect_anomaly()
    tracer: Any = None  # is told of each piece of state that is touched, while jit traces


USUAL = Mode()
MODE = ContextVar("mode", default=USUAL)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    mode = MODE.get()._replace(**changes)
    token = MODE.set(USUAL if mode == USUAL else mode)
    try:
        yield
    finally:
        MODE.reset(token)


def no_grad() -> Any:
    """Record no graph, in this thread: `with no_grad():` or `@no_grad()`."""
    return using(recording=False)
