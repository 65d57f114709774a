"""The functions through which the checker, the formulas and the pictures see a graph."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from .backward import backward, shares, sweep
from .graph import Node, ancestors
from .lazy import force
from .lazy import force as dense
from .mode import using
from .ops import Value
from .ops.pullback import pullback, shares_of
from .ops.results import is_record
from .safety.passes import Shortcut, careful
from .tensor import Tensor
from .transforms.paths import between
from .values import one_like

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
    return tensor.cell.node


def gradients_along(path: list[Node], seed: Value) -> Iterator[tuple[Node, Value]]:
    """Each node of `path` that holds numbers with its gradient, from the last, whose gradient is `seed`."""
    return ((node, force(g)) for node, g in sweep(path, seed, careful(shares)) if not is_record(node))


def saving_all() -> AbstractContextManager[None]:
    """Nodes that are recorded inside save all their values, not only those that their rules need."""
    return using(saving_all=True)


def restart(tensor: Tensor, value: Value) -> None:
    """Make `tensor` a leaf that holds `value` and requires a gradient."""
    tensor.cell.restart(value, True, tensor)


@contextmanager
def borrowed(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Afterwards the Tensors are as they were, down to the node that the user's graphs know them by."""
    backups = [(t.cell, t.cell.backup(), t.cell.grad) for t in tensors]
    try:
        yield
    finally:
        for cell, restore, grad in backups:
            restore()
            cell.grad = grad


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
            return force(node.grad)
        owner = node.owner and node.owner()
        return owner.grad if isinstance(owner, Tensor) and owner.cell.node is node else None

    return gradient if gradient(root) is not None else lambda node: None


def _worked_out(root: Node) -> Gradients | None:
    """The gradients of `root`, from a backward pass over a copy of its graph, if that can be had."""
    if not root.requires_grad or math.prod(root.shape) != 1:
        return None
    copies: dict[Node, Node] = {}
    for node in ancestors([root], lambda node: (*node.inputs, *node.sources) if node.requires_grad else ()):
        if node.op is None or not node.requires_grad:
            copies[node] = Node(node.value, node.requires_grad, None, (), node.params)
            continue
        if (saved := _saved(node)) is None:
            return None
        inputs, (value, *values) = tuple(copies[x] for x in node.inputs), saved
        if isinstance(node, Shortcut):
            stable = copies[node.sources[0]]
            copies[node] = Shortcut(value, node.op, inputs, node.params, values, stable, node.skipped)
        else:
            copies[node] = Node(value, True, node.op, inputs, node.params, (value, *values))
    holders = {twin: Tensor.of(twin.value, twin) for twin in copies.values()}  # type: ignore[arg-type]
    for twin, holder in holders.items():  # a leaf's gradient, or a large one, goes to its Tensor
        twin.owner = weakref.ref(holder)
    with np.errstate(all="ignore"):
        backward(copies[root], one_like(root.value), retain_graph=True)

    def gradient(node: Node) -> Value:
        twin = copies.get(node)
        return twin and (holders[twin].grad if twin.grad is None else force(twin.grad))

    return gradient


@np.errstate(all="ignore")
def share(node: Node, i: int, upstream: Value) -> Value:
    """What `node` passes back to its input `i`, or None if the values that it takes are gone."""
    saved = _saved(node)
    if node.op is None or upstream is None or saved is None:
        return None
    return pullback(node.op, i, np.asarray(upstream, node.dtype)[()], saved, node.params)


def _saved(node: Node) -> Sequence[Value] | None:
    """What its rules take, which outlasts a backward pass if the values are small or still held."""
    if node.saved is not None:
        return node.saved
    values = [x.known_value() for x in (node, *node.inputs)]
    return None if any(value is None for value in values) else values
