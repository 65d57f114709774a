"""Finding where the first NaN or infinity comes from."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ..graph import Node
from ..lazy import force
from ..mode import Setting, using
from ..ops import Op, Value
from ..ops.indexing import Scattered
from ..values import Form
from .errors import name_of, users_frame
from .hosts import check
from .masks import Masked
from .passes import careful
from .state import Stateful

Origin = tuple[str, int]  # a file and a line


class AnomalyError(FloatingPointError, RuntimeError):
    """A result or a gradient is NaN or infinite."""


def _source(origin: Origin | None) -> str:
    if origin is None:
        return "The step ran outside detect_anomaly(): run the forward pass inside it too, to see its line."
    return f'  File "{origin[0]}", line {origin[1]}\n    {linecache.getline(*origin).strip()}'.rstrip()


def _first(bad: Value, value: Value) -> tuple[str, tuple[int, ...]]:
    index = tuple(map(int, np.argwhere(bad)[0]))
    return f"{value[index]}".replace("nan", "NaN") + (f" at {list(index)}" if index else ""), index


def _step(op: Op, inputs: Sequence[Node], values: Sequence[Value], shape: Any, index: Any) -> str:
    """The operation with its operands and, if it is elementwise, their entries at `index`."""
    shown = []
    for node, value in zip(inputs[:4], values):
        name, text = name_of(node), f"array {node.shape}"
        if index is not None and op.kind == "elementwise" and not isinstance(value, Form):
            text = f"{np.broadcast_to(value, shape)[index]:g}"
        elif node.dtype.kind == "f" and not isinstance(value, Form) and not np.isfinite(value).all():
            text += f" with {_first(~np.isfinite(value), np.asarray(value))[0]}"
        shown.append(f"{name} = {text}" if name else text)
    return f"{op.name}({', '.join(shown)}{', ...' * (len(inputs) > 4)})"


def _bad_result(
    node: Node, op: Op, inputs: Sequence[Node], ok: Value, value: Value, *values: Value
) -> NoReturn:
    what, index = _first(~ok, value)
    step = _step(op, inputs, values, value.shape, index)
    raise AnomalyError(f"{what} in the forward pass, from {step}\n{_source(node.origin)}")


def _bad_gradient(node: Node, i: int, share: Value, *values: Value) -> NoReturn:
    assert node.op is not None
    what, index = _first(~np.isfinite(share), share)
    step = _step(node.op, node.inputs, values, node.shape, index if share.shape == node.shape else None)
    whose = name_of(node.inputs[i]) or f"input {i}"
    origin = getattr(node, "origin", None)
    raise AnomalyError(
        f"{what} in the backward pass, in the gradient of {whose} from {step}\n{_source(origin)}"
    )


def _in_backward() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals is not careful.__globals__:
        frame = frame.f_back
    return frame is not None


class Watcher:
    def forward(
        self, node: Node, op: Op, inputs: Sequence[Node], value: Value, values: Sequence[Value]
    ) -> None:
        frame = users_frame()
        node.origin = frame.f_code.co_filename, frame.f_lineno
        # Within a recorded backward pass, a branch that is not taken may hold anything until it is masked.
        if value.dtype.kind != "f" or _in_backward():
            return
        ok = np.isfinite(value)
        for source, x in zip(inputs, values):
            # An infinity that is written out, as in `np.where(mask, z, -np.inf)`, is meant.
            if type(x) is float or hasattr(source, "origin"):
                ok = ok | (np.isinf(value) & (source.dtype.kind == "f" and np.any(np.isinf(x))))
        check(ok, partial(_bad_result, node, op, inputs), ok, value, *values)

    def backward(self, node: Node, source: Node, total: Value) -> None:
        """`total` is the gradient of `source` so far, with this node's share added."""
        total = total.gradient if isinstance(total, Masked) else total
        share = total.pieces[-1] if isinstance(total, Scattered) and total.pieces else force(total)
        share = share.cell.held if isinstance(share, Stateful) else share
        if source in node.inputs and source.dtype.kind == "f":
            complain = partial(_bad_gradient, node, node.inputs.index(source))
            check(np.isfinite(share), complain, share, *(node.saved or ())[1:])


@contextmanager
def _watching() -> Iterator[None]:
    with (
        using(watcher=Watcher(), saving_all=True),
        np.errstate(all="ignore"),
    ):  # the error says more than NumPy's warning
        yield


def detect_anomaly(function: Any = None) -> Any:
    """Raise at the first NaN or infinity, in this thread: `with detect_anomaly():` or `@detect_anomaly()`."""
    setting = Setting(_watching)
    return setting if function is None else setting(function)
