"""The functions through which the checker, the formulas and the pictures see a graph."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from .backward import between, sweep
from .graph import Node, ancestors
from .ops import Value
from .rules import dense, pullback, shares_of
from .tensor import Tensor, wrap
from .values import settled

__all__ = [
    "between",
    "borrowed",
    "dense",
    "gradients",
    "gradients_along",
    "last_node",
    "pullback",
    "restart",
    "saving_all",
    "share",
    "shares_of",
]

Gradients = Callable[[Node], Value]  # None for a node whose gradient is not known


def last_node(tensor: Tensor) -> Node:
    """The node by which graphs know `tensor`, even if its value has been changed since."""
    return tensor._last


def gradients_along(path: list[Node], seed: Value) -> Iterator[tuple[Node, Value]]:
    """Each node of `path` with its gradient, from the last, whose gradient is `seed`, to the first."""
    return sweep(path, seed)


@contextmanager
def saving_all() -> Iterator[None]:
    """Nodes that are recorded inside save all their values, not only those that their rules need."""
    yield


def restart(tensor: Tensor, value: Value) -> None:
    """Make `tensor` a leaf that holds `value` and requires a gradient."""
    tensor._assign(value, True)


@contextmanager
def borrowed(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Afterwards the Tensors are as they were, down to the node that the user's graphs know them by."""
    fields = ("_value", "_node", "_last", "_shown", "_logits", "_grad")
    states = [(t, [getattr(t, field) for field in fields]) for t in tensors]
    try:
        yield
    finally:
        for t, state in states:
            for field, value in zip(fields, state):
                setattr(t, field, value)


def gradients(root: Node, even_before_backward: bool) -> Gradients:
    """The gradients of `root`; or, if a backward pass went through it from further on, that pass's."""
    left = _left_by_backward(root)
    seed = left(root)
    # A later pass over another graph may have overwritten what this one left on the nodes that they share.
    if even_before_backward or (seed is not None and np.all(seed == 1)):
        return _worked_out(root) or left
    return left


def _left_by_backward(root: Node) -> Gradients:
    """What `backward()` left. Nothing if it never reached `root`: a leaf's would be another graph's."""

    def gradient(node: Node) -> Value:
        if node.grad is not None:
            return settled(node.grad)
        owner = node.owner and node.owner()
        return owner.grad if isinstance(owner, Tensor) and owner._last is node else None

    return gradient if gradient(root) is not None else lambda node: None


def _worked_out(root: Node) -> Gradients | None:
    """The gradients of `root`, from a backward pass over a copy of its graph, if that can be had."""
    if not root.requires_grad or math.prod(root.shape) != 1:
        return None
    copies: dict[Node, Node] = {}
    holders: dict[Node, Tensor] = {}

    def copy(node: Node, value: Value) -> Node:
        if node.op is None or not node.requires_grad:
            return Node(value, node.requires_grad, None, (), node.params)
        inputs = tuple(copies[x] for x in node.inputs)
        return Node(value, True, node.op, inputs, node.params, (value, *[x.value for x in inputs]))

    def sources(node: Node) -> tuple[Node, ...]:
        return (*node.inputs, *node.as_written()[1]) if node.requires_grad else ()

    for node in ancestors([root], sources):
        if (value := node.known_value()) is None:
            return None
        twin = copies[node] = copy(node, value)
        if node.written and node.requires_grad:
            twin.written = node.written._replace(node=copy(node.written.node, value))
        if node.op is None and node.requires_grad:  # a leaf's gradient goes to its Tensor
            holders[node] = wrap(value, twin)
            twin.owner = weakref.ref(holders[node])
    wrap(copies[root].value, copies[root]).backward(retain_graph=True)

    def gradient(node: Node) -> Value:
        if node in holders:
            return holders[node].grad
        return settled(copies[node].grad) if node in copies else None

    return gradient


@np.errstate(all="ignore")
def share(node: Node, i: int, upstream: Value) -> Value:
    """What `node` passes back to its input `i`, or None if the values that it takes are gone."""
    op, inputs, params = node.as_written()
    values = [x.known_value() for x in (node, *inputs)]
    if op is None or upstream is None or any(value is None for value in values):
        return None
    return pullback(op, i, np.asarray(upstream, node.dtype)[()], values, params)
