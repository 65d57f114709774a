"""How operations run in the current thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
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


class Setting:
    """A change of mode, for a `with` block or a decorated function. It may be used again, and by threads."""

    def __init__(self, change: Callable[[], AbstractContextManager[None]]) -> None:
        self.change = change

    def __enter__(self) -> None:
        block = self.change()
        block.__enter__()
        _BLOCKS.set((block, _BLOCKS.get()))

    def __exit__(self, *error: Any) -> None:
        block, outer = _BLOCKS.get()
        _BLOCKS.set(outer)
        block.__exit__(None, None, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.change():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:  # between items, the caller's own mode holds
            with closing(function(*args, **kwargs)) as generator:
                send, reply = self(generator.send), None
                try:
                    while True:
                        reply = yield send(reply)
                except StopIteration as stop:
                    return stop.value

        return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


def no_grad(function: Any = None) -> Any:
    """Record no graph, in this thread: `with no_grad():` or `@no_grad()`."""
    return _NO_GRAD if function is None else _NO_GRAD(function)


_BLOCKS: ContextVar[Any] = ContextVar("blocks", default=None)  # those that are open, as a linked list
_NO_GRAD = Setting(lambda: using(recording=False))
