"""Arithmetic on float64 scalars, whose graphs have very many steps: `apply` and `shares`, written out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from numpy import float64

from ..graph import Node
from ..mode import MODE, USUAL
from ..ops import NO_PARAMS, Op, Params, arithmetic
from ..values import Array

if TYPE_CHECKING:
    from ..safety.passes import Gradients, Shares

T = TypeVar("T", bound=type[Any])

TWO_SCALARS: Params = {}  # as a node's settings, it marks a step that came this way
DOUBLES = frozenset({float, int, float64})  # with a float64, each of these gives a float64
_OPERATORS = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
}


def quick_operators(tensor: T) -> T:
    """Give the Tensor class + - * and / that take the short way where they can."""
    for name, op in _OPERATORS.items():
        method = _operator(op, tensor)
        setattr(tensor, f"__{name}__", method)
        setattr(tensor, f"__r{name}__", lambda self, other, method=method: method(other, self))
    return tensor


def _operator(op: Op, tensor: type[Any]) -> Callable[[Any, Any], Any]:
    forward, apply, of, mode = op.forward, tensor._apply, tensor.of, MODE.get

    def method(left: Any, right: Any) -> Any:
        a = b = None
        if isinstance(left, tensor):
            cell = left.cell
            if type(x := cell.held) is float64 and cell.trail is None and cell.source is None:
                a = cell.node
        elif type(x := left) in DOUBLES and type(right.cell.held) is float64:
            a = Node(x, False, None, (), NO_PARAMS)
        if a is not None and mode() is USUAL:
            if isinstance(right, tensor):
                cell = right.cell
                if type(y := cell.held) is float64 and cell.trail is None and cell.source is None:
                    b = cell.node
            elif type(y := right) in DOUBLES:
                b = Node(y, False, None, (), NO_PARAMS)
            if b is not None and (a.requires_grad or b.requires_grad):
                value = forward(x, y)
                return of(value, Node(value, True, op, (a, b), TWO_SCALARS, (value, x, y)))
        return apply(op, (left, right), NO_PARAMS)

    return method


def quick_shares(otherwise: Shares) -> Shares:
    def shares(node: Any, g: Array, wanted: Gradients) -> Iterable[tuple[Node, Array]]:
        if node.params is not TWO_SCALARS or type(g) is not float64 or node.saved is None:
            return otherwise(node, g, wanted)
        (out, x, y), (a, b), (left, right) = node.saved, node.inputs, node.op.rules
        if a not in wanted:
            return ((b, right(g, out, x, y)),) if b in wanted else ()
        if b not in wanted:
            return ((a, left(g, out, x, y)),)
        return (a, left(g, out, x, y)), (b, right(g, out, x, y))

    return shares
