"""Python that a compiled function runs on every call: what cannot be traced, and checks of values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..graph import tick
from ..mode import MODE
from ..ops import Operand, Value


class Host:
    """A Python function that a compiled function calls each time, in order, with plain values.

    It is for what cannot be traced, such as drawing random numbers. The state that it keeps is its own
    affair: `jit` does not watch it. It returns a number or a fresh array, always of one shape and dtype.
    """

    __slots__ = ("function", "made")
    __module__ = "autograd.extend"  # as pickles name it

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function
        self.made = tick()

    def __call__(self, *args: Value, **params: object) -> Value:
        if tracer := MODE.get().tracer:
            return tracer.call(self, args, params)
        return self.function(*args, **params)

    def __reduce__(self) -> tuple[type[Host], tuple[object]]:
        return Host, (self.function,)


def check(ok: Value, complain: Callable[..., object], *values: Value) -> None:
    """Call `complain(*values)`, which raises, unless all of `ok` is true. Under `jit` too, on each call.

    `ok` and `values` are plain values: see `peek`.
    """
    if isinstance(ok, Operand) and (tracer := MODE.get().tracer):
        tracer.check(ok, complain, values)
    elif not (ok if isinstance(ok, bool) else np.count_nonzero(ok) == ok.size):  # quicker than all()
        complain(*values)
