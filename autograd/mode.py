"""How operations run in the current thread."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .graph import Node
    from .ops import Op, Params, Value
    from .safety.cells import Cell, ValueCell
    from .safety.hosts import Host


class Watcher(Protocol):
    """Is shown each result and each gradient, under detect_anomaly()."""

    def forward(
        self, node: Node, op: Op, inputs: Sequence[Node], value: Value, values: Sequence[Value]
    ) -> None: ...
    def backward(self, node: Node, source: Node, total: Value) -> None: ...


class Tracer(Protocol):
    """Is told of each piece of state that is touched, and of each effect, while jit traces."""

    new_cells: list[Cell]

    def refuse(self, reason: str) -> Exception: ...
    def touch_cell(self, cell: Cell) -> None: ...
    def touch_value(self, cell: ValueCell) -> None: ...
    def touch_grad(self, cell: ValueCell, reading: bool) -> None: ...
    def call(self, host: Host, args: Sequence[Value], params: Params) -> Value: ...
    def check(self, ok: Value, complain: Callable[..., object], values: Sequence[Value]) -> None: ...


class Mode:
    recording = True  # whether results remember where they came from
    saving_all = False  # whether nodes save large values that their rules do not need
    watcher: Watcher | None = None
    tracer: Tracer | None = None


class _InOneThread(Mode, threading.local):
    """A thread that inherits its starter's context, as on free-threaded Python, still sees the defaults."""


_DEFAULTS = {name: getattr(Mode, name) for name in ("recording", "saving_all", "watcher", "tracer")}
USUAL = Mode()
for _name, _default in _DEFAULTS.items():
    setattr(USUAL, _name, _default)  # an object's own attributes are quicker to read
MODE = ContextVar("mode", default=USUAL)


@contextmanager
def using(**changes: object) -> Iterator[None]:
    outer, mode = MODE.get(), USUAL
    settings = changes if outer is USUAL else {**vars(outer), **changes}
    for name, setting in settings.items():
        if setting is not _DEFAULTS[name]:
            mode = _InOneThread() if mode is USUAL else mode
            setattr(mode, name, setting)
    token = MODE.set(mode)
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
