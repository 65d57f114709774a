"""`apply` and `sweep` for the usual case, written out in one frame each.

A small step costs little but Python's calls, so these make as few as they can. Whatever is not usual they
hand to the plain functions, and the tests check that both ways give the same bits.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy import float64, generic, ndarray

from ..graph import Node, tick
from ..mode import MODE, USUAL
from ..ops import NO_PARAMS, Op, Params, arithmetic
from ..ops.views import VIEWS
from ..safety import recording
from ..safety.cells import ValueCell, leaf
from ..safety.state import Following
from ..values import NUMBERS, USUAL_TYPES, Array, Form
from . import buffers
from .blocks import add

if TYPE_CHECKING:
    from ..safety.passes import Gradients, Shares

    Sweep = Callable[[list[Node], Array, Shares], Iterator[tuple[Node, Array]]]

T = TypeVar("T", bound=type[Any])

TWO_SCALARS: Params = {}  # as a node's settings, it marks arithmetic on float64 or Python numbers
DOUBLES = frozenset({float, int, float64})  # with a float64, each of these gives a float64
_OPERATORS = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
}
_new, _mode = object.__new__, MODE.get


def quick_steps(tensor: T) -> T:
    """Give the Tensor class an `_apply`, and + - * and /, that take the short way where they can."""
    apply = _apply(tensor, tensor._apply)
    tensor._apply = staticmethod(apply)
    for name, op in _OPERATORS.items():
        method = _operator(op, tensor, apply)
        setattr(tensor, f"__{name}__", method)
        setattr(tensor, f"__r{name}__", lambda self, other, method=method: method(other, self))
    return tensor


def _apply(tensor: type[Any], plain: recording.Apply) -> recording.Apply:
    unusual = recording.FOLLOWED_UP.difference(VIEWS).union(recording.WRITES)

    def apply(op: Op, args: Sequence[Any], params: Params) -> Any:
        if _mode() is not USUAL or op in unusual or type(op) is not Op:
            return plain(op, args, params)
        values, inputs, requires_grad, largest = [], [], False, 0
        for arg in args:
            if isinstance(arg, tensor):
                cell = arg.cell
                source, node, value = cell.source, cell.node, cell.held
                if source is not None and not (type(source) is Following and source.is_current()):
                    return plain(op, args, params)
                if type(value) is ndarray:
                    if node.value is not value:
                        largest = max(largest, value.size)
                        if largest >= recording.HUGE or node.op in unusual:
                            return plain(op, args, params)
                elif not isinstance(value, generic):
                    return plain(op, args, params)
                if cell.trail is not None:
                    return plain(op, args, params)
                if node.requires_grad:
                    requires_grad = True
            elif type(arg) in NUMBERS:
                value, node = arg, Node(arg, False, None, (), NO_PARAMS)
            elif type(arg) is ndarray and arg.dtype in USUAL_TYPES and arg.ndim and arg.size < buffers.POOLED:
                value = arg.copy("K")
                node, largest = leaf(value, False, arg), max(largest, value.size)
            else:
                return plain(op, args, params)
            values.append(value)
            inputs.append(node)
        try:
            value = op.forward(*values, **params) if params else op.forward(*values)
        except (ValueError, IndexError):
            value = None
        if value is None:
            return plain(op, args, params)  # which raises in the user's terms
        if requires_grad and op.differentiable:
            node = Node(value, True, op, tuple(inputs), params, (value, *values))
        else:
            node = recording.constant(value, op, tuple(inputs), params)
        out = _new(tensor)
        out.cell = cell = _new(ValueCell)
        cell.held, cell.node = value, node
        cell.source = cell.trail = cell.grad = None
        if op in VIEWS:
            recording.follow_up(out, op, args, params)
        if (size := value.size) > recording.WORTH_SHOWING or largest > recording.WORTH_SHOWING:
            recording.release_unneeded(out, node, op)
        elif size > recording.SMALL:
            node.value, node.owner = Form(cell.held), weakref.ref(out)
        return out

    return apply


def _operator(op: Op, tensor: type[Any], apply: recording.Apply) -> Callable[[Any, Any], Any]:
    forward = op.forward

    def method(left: Any, right: Any) -> Any:
        if isinstance(left, tensor):
            cell = left.cell
            if type(x := cell.held) is not float64 or cell.trail is not None or cell.source is not None:
                return apply(op, (left, right), NO_PARAMS)
            a = cell.node
        elif type(x := left) in DOUBLES and type(right.cell.held) is float64:
            a = Node(x, False, None, (), NO_PARAMS)
        else:
            return apply(op, (left, right), NO_PARAMS)
        if isinstance(right, tensor):
            cell = right.cell
            if type(y := cell.held) is not float64 or cell.trail is not None or cell.source is not None:
                return apply(op, (left, right), NO_PARAMS)
            b = cell.node
        elif type(y := right) in DOUBLES:
            b = Node(y, False, None, (), NO_PARAMS)
        else:
            return apply(op, (left, right), NO_PARAMS)
        if _mode() is not USUAL or not (a.requires_grad or b.requires_grad):
            return apply(op, (left, right), NO_PARAMS)

        out, cell, node = _new(tensor), _new(ValueCell), _new(Node)
        out.cell, cell.node = cell, node
        cell.held = node.value = value = forward(x, y)
        node.inputs = node.sources = a, b
        node.op, node.params, node.saved = op, TWO_SCALARS, (value, x, y)
        node.requires_grad, node.order, node.scopes = True, tick(), ()
        cell.source = cell.trail = cell.grad = node.grad = node.owner = node.name = None
        return out

    return method


def quick_sweep(plain: Sweep) -> Sweep:
    @functools.wraps(plain)
    def sweep(nodes: list[Node], seed: Array, shares: Shares) -> Iterator[tuple[Node, Array]]:
        return (_sweep if nodes and getattr(shares, "is_usual", False) else plain)(nodes, seed, shares)

    return sweep


def _sweep(nodes: list[Any], seed: Array, shares: Shares) -> Iterator[tuple[Node, Array]]:
    grads: Gradients = dict.fromkeys(nodes)
    grads[nodes[-1]] = seed
    for node in reversed(nodes):
        g: Any = grads.pop(node)
        if node.params is TWO_SCALARS and type(g) is float64 and node.saved:
            (out, x, y), (a, b), (left, right) = node.saved, node.inputs, node.op.rules
            if a in grads:
                share, so_far = left(g, out, x, y), grads[a]
                grads[a] = share if so_far is None else so_far + share
            if b in grads:
                share, so_far = right(g, out, x, y), grads[b]
                grads[b] = share if so_far is None else so_far + share
        elif node.op is not None:
            for source, share in shares(node, g, grads):
                so_far = grads[source]
                grads[source] = share if so_far is None else add(so_far, share)
        yield node, g
