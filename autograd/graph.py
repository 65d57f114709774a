"""The recorded graph: plain data, which the chain rule, the pictures and the formulas all read."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable

import numpy as np

from .lazy import Lazy
from .ops import Op, Params, Value
from .values import Array, DType, Form, Shape

tick = itertools.count().__next__
by_order = operator.attrgetter("order")


class Node:
    """One step, `value = op(*inputs, **params)`, or a leaf if `op` is None."""

    __slots__ = (
        "grad",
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
        "sources",
        "value",
    )

    def __init__(
        self,
        value: Array | Form,
        requires_grad: bool,
        op: Op | None,
        inputs: tuple[Node, ...],
        params: Params,
        saved: tuple[Array | Form, ...] | None = None,
    ) -> None:
        self.value = value  # of a large array, only its Form: the shape and dtype
        self.requires_grad = requires_grad
        self.op = op
        self.inputs = inputs
        self.params = params  # settings, such as an axis
        self.saved = saved  # (result, *input values), for the rules; the backward pass lets go of them
        self.sources = inputs  # where its gradient goes: to its inputs, unless a stabler formula takes over
        self.order = tick()  # a node is always younger than its inputs
        self.grad: Array | Lazy | None = None  # from the latest backward pass; a leaf's Tensor adds them up
        self.owner: Callable[[], object] | None = None  # weakly, the Tensor or array that it stands for

        # For pictures and messages
        self.name: str | None = None
        self.scopes: tuple[tuple[str, int], ...] = ()  # (label, first order) of each layer that ends here

    origin: tuple[str, int]  # the user's file and line, under detect_anomaly()

    @property
    def shape(self) -> Shape:
        return getattr(self.value, "shape", ())  # a Python number has none

    @property
    def dtype(self) -> DType:
        return np.result_type(getattr(self.value, "dtype", type(self.value)))

    def known_value(self) -> Value:
        """The value, or None if it was large and has been released."""
        return self.value.array() if isinstance(self.value, Form) else self.value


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
