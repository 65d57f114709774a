"""What a library on top of the engine needs to be fast eagerly, and right under `jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .graph import Node, tick
from .libraries import register_library
from .mode import MODE
from .ops import OPS, Operand, Value
from .ops.activations import log_softmax, relu, sigmoid, softmax, softplus
from .ops.likelihood import class_loss, log_loss, logit_loss
from .ops.linalg import linear
from .safety.variables import differentiating, varies
from .stable import _logits_of
from .tensor import Tensor
from .values import Later

__all__ = [
    "Cell",
    "Host",
    "Operand",
    "check",
    "class_loss",
    "differentiating",
    "linear",
    "log_loss",
    "log_softmax",
    "logit_loss",
    "mark",
    "peek",
    "read",
    "register_library",
    "relu",
    "scope",
    "sigmoid",
    "softmax",
    "softplus",
    "squashed_by",
    "varies",
    "write",
]


def peek(x: Any) -> Value:
    """A Tensor's value, to check or to show it. Unlike `.data` it is no copy: never write to it.

    What is not a Tensor passes through.
    """
    if not isinstance(x, Tensor):
        return x
    x._current()
    return x._value


def read(x: Any, by: str = "this function") -> Value:
    """As `peek`, to compute with. Inside `grad`, `by` refuses a function of the argument."""
    if varies(x):
        raise TypeError(
            f"{by} works on plain values, and would lose the gradient of the argument that is being "
            "differentiated: use Tensor operations, or pass t.detach() if no gradient is wanted"
        )
    return peek(x)


def write(leaf: Tensor, value: Value) -> None:
    """Set a leaf's value without a copy. It must be fresh, and have the leaf's shape and dtype."""
    leaf._current()
    leaf._assign(value)


def squashed_by(x: Any) -> str | None:
    """Which of "sigmoid" and "softmax" made the Tensor `x`, if either did, by name or spelled out."""
    if logits := _logits_of(x):
        return logits.op.name
    node = x._last if isinstance(x, Tensor) else None
    while node and node.op and node.op.kind == "move" and len(node.inputs) == 1:
        node = node.inputs[0]
    if not node or node.op is not OPS["divide"]:
        return None
    top, bottom = node.inputs
    below = list(map(_outline, bottom.inputs))
    if bottom.op is OPS["add"] and 1 in below and tuple in map(type, below) and _outline(top) in below:
        return "sigmoid"  # 1 / (1 + e) or e / (1 + e)
    return (
        "softmax" if bottom.op is OPS["sum"] and top.op is OPS["exp"] and below == [_outline(top)] else None
    )


def _outline(node: Node) -> Any:
    """A number itself, the inputs of an exponential, and None for anything else."""
    return node.inputs if node.op is OPS["exp"] else node.value if type(node.value) in (int, float) else None


class Cell:
    """A number or an array that may change between calls of a compiled function, or inside it.

    Replace `.value`; do not write into it. Under `jit` it reads as a stand-in that supports arithmetic.
    """

    __slots__ = ("_value",)

    def __init__(self, value: Value) -> None:
        self._value = value
        if tracer := MODE.get().tracer:
            tracer.new_cells.append(self)

    @property
    def value(self) -> Any:
        if tracer := MODE.get().tracer:
            tracer.touch_cell(self)
        if isinstance(self._value, Later):
            self._value = self._value.get()
        return self._value

    @value.setter
    def value(self, value: Value) -> None:
        if tracer := MODE.get().tracer:
            tracer.touch_cell(self)
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell, (self.value,)


class Host:
    """A Python function that a compiled function calls each time, in order, with plain values.

    It is for what cannot be traced, such as drawing random numbers. The state that it keeps is its own
    affair: `jit` does not watch it. It returns a number or a fresh array, always of one shape and dtype.
    """

    __slots__ = ("function", "made")

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function
        self.made = tick()

    def __call__(self, *args: Value, **params: Any) -> Any:
        if tracer := MODE.get().tracer:
            return tracer.call(self, args, params)
        return self.function(*args, **params)

    def __reduce__(self) -> tuple[Any, ...]:
        return Host, (self.function,)


def check(ok: Value, complain: Callable[..., Any], *values: Value) -> None:
    """Call `complain(*values)`, which raises, unless all of `ok` is true. Under `jit` too, on each call.

    `ok` and `values` are plain values: see `read`.
    """
    if isinstance(ok, Operand):
        MODE.get().tracer.check(ok, complain, values)
    elif not (ok if isinstance(ok, bool) else np.count_nonzero(ok) == ok.size):  # quicker than all()
        complain(*values)


def mark() -> int:
    """The present moment in the recording, for `scope`."""
    return tick()


def scope(out: Any, label: str, start: int) -> None:
    """Have pictures draw a box round the steps, since the mark `start`, that led to `out`."""
    for x in out if type(out) in (tuple, list) else (out,):
        if isinstance(x, Tensor) and x._last.order > start:
            x._last.scopes += ((label, start),)
