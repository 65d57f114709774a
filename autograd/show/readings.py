"""The numbers in a picture: where they come from, and how they are put in a few characters."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable

import numpy as np

from ..graph import Node, ancestors
from ..ops import Value
from ..rules import pullback
from ..tensor import Tensor, wrap
from ..values import settled

Gradients = Callable[[Node], Value]  # None for a node whose gradient is not known
LISTED = 3  # an array of up to this many entries is shown whole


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


def number(x: Value, digits: int = 4) -> str:
    if isinstance(x, bool | np.bool_):
        return str(x)
    if isinstance(x, int | np.integer) and abs(int(x)) < 10**9:
        return str(x).replace("-", "−")
    text = format(x + 0, f".{digits}g")  # adding 0 drops the sign of -0
    if "e" in text:
        text = format(x, ".0f" if 1 < abs(x) < 1e6 else f".{min(digits, 3)}g")
    text = text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return text.replace("-", "−").replace("nan", "NaN").replace("inf", "∞")


def factor(x: Value) -> str:
    """A number as it is written after a sign."""
    text = "?" if x is None else number(x)
    return f"({text})" if text.startswith("−") else text


def summary(value: Value) -> str:
    """A number, a few numbers, or the range of many."""
    if np.ndim(value) == 0:
        return number(value)
    if value.size <= LISTED:
        return f"[{', '.join(number(x, 3) for x in value.flat)}]"
    if value.dtype == bool:
        return f"{np.count_nonzero(value):,} true"
    known = value[~np.isnan(value)]
    if not known.size:
        return "all NaN"
    low, high = known.min(), known.max()
    return f"all {number(low, 3)}" if low == high else f"{number(low, 3)} to {number(high, 3)}"


def gradient_summary(grad: Value) -> str:
    return number(grad.item()) if grad.size == 1 else f"norm {number(norm(grad), 2)}"


@np.errstate(all="ignore")
def norm(x: Value) -> float:
    """The Euclidean norm, scaled so that huge and tiny entries neither overflow nor vanish."""
    sizes = np.abs(np.asarray(x, float))
    largest = float(sizes.max(initial=0))
    return largest * float(np.linalg.norm(sizes / largest)) if 0 < largest < math.inf else largest


def fault(value: Value) -> str:
    """What is wrong with it, "NaN" or "infinite"; nothing if it is finite or unknown."""
    if value is None or isinstance(value, int):
        return ""
    if math.isfinite(value) if isinstance(value, float) else np.isfinite(value).all():
        return ""
    return "NaN" if np.isnan(value).any() else "infinite"
