"""The recorded graph: plain data, which the chain rule, the pictures and the formulas all read."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .ops import Op, Params, Value
from .ops.memory import SMALL as SMALL

TWO_SCALARS: Params = {}  # as a node's settings: none, and it is arithmetic on float64 or Python numbers

tick = itertools.count().__next__
by_order = operator.attrgetter("order")


class Large:
    """What a node keeps of a large value: its form, and the array for as long as others hold it."""

    __slots__ = ("array", "dtype", "shape")

    def __init__(self, value: Value) -> None:
        self.shape, self.dtype, self.array = value.shape, value.dtype, weakref.ref(value)


class Node:
    """One step, `value = op(*inputs, **params)`, or a leaf if `op` is None."""

    __slots__ = (
        "grad",
        "history",
        "inputs",
        "name",
        "op",
        "order",
        "origin",
        "owner",
        "params",
        "requires_grad",
        "saved",
        "scopes",
        "value",
        "written",
    )

    origin: tuple[str, int]  # the user's file and line; only set under detect_anomaly()

    def __init__(
        self,
        value: Value,
        requires_grad: bool,
        op: Op | None,
        inputs: tuple[Node, ...],
        params: Params,
        saved: tuple[Value, ...] | None = None,
    ) -> None:
        self.value = value  # a Python number, a small array, or Large
        self.requires_grad = requires_grad
        self.op = op
        self.inputs = inputs
        self.params = params
        self.order = tick()  # a node is always younger than its inputs
        self.saved = saved  # (result, *input values), until backward lets go
        self.grad: Value = None  # from the last backward pass, if small; may be Later
        self.name: str | None = None
        self.owner: Callable[[], Any] | None = None  # weakly, the Tensor or plain array that it stands for
        self.scopes: tuple[tuple[str, int], ...] = ()  # (label, first order) of each layer that ends here
        self.written: Any = None  # the step as the user wrote it, if a stabler one ran: see stable.py
        self.history = 0  # without a gradient: about how many nodes it keeps alive

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(getattr(self.value, "dtype", type(self.value)))

    def known_value(self) -> Value:
        """The value, or None if it was large and has been released."""
        return self.value.array() if isinstance(self.value, Large) else self.value

    def as_written(self) -> tuple[Op | None, tuple[Node, ...], Params]:
        """The operation, inputs and settings that the user's code shows."""
        node = self.written.node if self.written else self
        return node.op, node.inputs, node.params


def ancestors(roots: Iterable[Node], inputs_of: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The roots and all that they came from, oldest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:  # grows as it goes, so no graph is too deep
        for source in inputs_of(node):
            if source not in seen:
                seen.add(source)
                found.append(source)
    found.sort(key=by_order)
    return found
