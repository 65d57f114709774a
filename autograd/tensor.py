"""A Tensor is a value, and a node that says where it came from."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from .backward import needing_gradients, sweep
from .graph import SMALL, TWO_SCALARS, Large, Node
from .mode import MODE, USUAL
from .ops import Op, Operand, Params, Value, arithmetic, linalg
from .ops.memory import blockwise, copy_of, in_blocks
from .ops.operand import NO_PARAMS
from .safety.conversions import Convertible
from .safety.errors import explain
from .values import DOUBLES, NUMBERS, Later, as_value, one_like, same_bits, settled, total_of

# Results that need no gradient keep a short history, for pictures and formulas. It is cut at this many
# nodes, so that a running total does not grow for ever. A link to a graph with gradients counts for a third.
HISTORY = 300

_new = object.__new__
_accumulating = threading.RLock()  # threads may share a leaf


def apply(op: Op, args: Sequence[Value], params: Params, intercept: bool = True) -> Tensor:
    """Carry out `op`, and record the step."""
    if op.intercept and intercept:
        return op.intercept(op, args, params)  # type: ignore[no-any-return]
    mode = MODE.get()
    values, inputs = [], []
    requires_grad = large = False
    for arg in args:
        if isinstance(arg, Tensor):
            node = (mode is USUAL and arg._node) or arg._current()
            value = arg._value
            if node.requires_grad:
                requires_grad = True
        elif type(arg) in NUMBERS:
            value, node = arg, Node(arg, False, None, (), NO_PARAMS)
        else:  # copied, because its owner may write to it before the backward pass
            copy = mode.recording or op.kind == "move"
            value = arg.copy() if isinstance(arg, Operand) else as_value(arg, None, copy)
            node = leaf(value, False, arg if type(arg).__weakrefoffset__ else None)
        if node.value is not value:
            large = True
        values.append(value)
        inputs.append(node)

    try:
        if mode is not USUAL and mode.tracer:
            value = op(*values, **params)
        elif large and in_blocks(op, values):
            value = blockwise(op.forward, values, params)
        else:
            value = op.forward(*values, **params) if params else op.forward(*values)
    except (ValueError, IndexError) as error:
        raise explain(error, op, args, inputs, params) from error.__cause__

    if requires_grad and op.differentiable and mode.recording:
        node = Node(value, True, op, tuple(inputs), params, (value, *values))
    else:
        node = _without_gradient(value, op, inputs, params, mode.recording)
    out = wrap(value, node)
    if value.size > SMALL:
        node.value, node.owner = Large(value), weakref.ref(out)
    if mode is not USUAL and mode.watcher:
        mode.watcher.forward(node, op, inputs, value, values)
    return out


def _without_gradient(value: Value, op: Op, inputs: list[Node], params: Params, recording: bool) -> Node:
    history = 0
    for source in inputs:
        history += HISTORY // 3 if source.requires_grad else source.history + 1
    if not recording or history > (HISTORY if op.kind == "elementwise" else HISTORY // 3 - 1):
        return Node(value, False, None, (), NO_PARAMS)
    node = Node(value, False, op, tuple(inputs), params)
    node.history = history
    return node


def leaf(value: Value, requires_grad: bool, owner: Any) -> Node:
    node = Node(Large(value) if value.size > SMALL else value, requires_grad, None, (), NO_PARAMS)
    if owner is not None:
        node.owner = weakref.ref(owner)
    return node


def wrap(value: Value, node: Node) -> Tensor:
    """A Tensor for a node that already exists."""
    out = _new(Tensor)
    out._value = value
    out._node = out._last = node
    out._grad = out._shown = out._logits = None
    return out


def _arithmetic(op: Op) -> tuple[Callable[[Any, Any], Tensor], Callable[[Any, Any], Tensor]]:
    """An operator, both ways round. It is `apply` written out for scalars, whose graphs have many steps."""
    forward = op.forward

    def method(left: Any, right: Any) -> Tensor:
        x, a = (left._value, left._node) if isinstance(left, Tensor) else _number(left)
        if a and type(x) in DOUBLES and MODE.get() is USUAL:
            y, b = (right._value, right._node) if isinstance(right, Tensor) else _number(right)
            if b and type(y) in DOUBLES and (a.requires_grad or b.requires_grad):
                value = forward(x, y)
                return wrap(value, Node(value, True, op, (a, b), TWO_SCALARS, (value, x, y)))
        return apply(op, (left, right), NO_PARAMS)

    return method, lambda self, other: method(other, self)


def _number(x: Any) -> tuple[Value, Node | None]:
    return x, Node(x, False, None, (), NO_PARAMS) if type(x) in DOUBLES else None


def _update(op: Op) -> Callable[[Tensor, Any], Tensor]:
    """`p -= step` changes a parameter under no_grad. Anywhere else it makes a new Tensor, as with numbers."""

    def method(self: Tensor, other: Any) -> Tensor:
        if MODE.get().recording or self._last.op is not None or not self._last.requires_grad:
            return NotImplemented  # type: ignore[no-any-return]
        out = apply(op, (self, other), NO_PARAMS)
        fits = out.shape == self.shape and out.dtype == self.dtype
        self._assign(out._value if fits else self._like(out._value, "the result"))
        return self

    return method


class Tensor(Convertible):
    """A number or an array that records how it is used, so that `backward()` can find gradients."""

    __slots__ = ("__weakref__", "_grad", "_last", "_logits", "_node", "_shown", "_value")
    _rank = 1
    _apply = staticmethod(apply)
    of = staticmethod(wrap)

    _value: Value  # never changed in place; may be Later while `_node` is None
    _node: Node | None  # None while the value may have changed behind our back
    _last: Node  # the latest node, even then
    _shown: Value  # the copy that `.data` has handed out
    _grad: Value
    _logits: Any  # see stable.py

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        if isinstance(data, Tensor):
            data = data._constant("Tensor(t)", "t itself, or t.detach() for a new start")
        self._start(data, requires_grad, name, dtype)

    def _start(self, data: Any, requires_grad: bool, name: str | None, dtype: Any = None) -> None:
        value = as_value(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            if dtype is not None:
                raise TypeError(f"a Tensor that requires a gradient holds floats, not {value.dtype}")
            value = value.astype(np.float64)
        self._value = value
        self._node = self._last = leaf(value, bool(requires_grad), self)
        self._last.name = name
        self._grad = self._shown = self._logits = None

    @np.errstate(all="ignore")  # a branch that is not taken may hold anything
    def backward(self, grad: Any = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to the `.grad` of every leaf that it depends on."""
        root, seed = self._current(), self._seed(grad)
        leaves = []
        bypassed: dict[Node, list[Value]] = {}  # by a stabler formula: see stable.py
        for node, g in sweep(needing_gradients(root), seed):
            if node.op is None:
                leaves.append((node, g))
                continue
            if node.written:
                for other, share in node.written.bypassed(g):
                    bypassed.setdefault(other, []).append(share)
            if bypassed and node in bypassed:
                bypassed[node].append(g)
                g = Later(partial(total_of, bypassed.pop(node)))
            _finish(node, g, retain_graph)
        for node, shares in bypassed.items():
            _finish(node, Later(partial(total_of, shares)), retain_graph)
        with _accumulating:
            for node, g in leaves:  # last, so that a pass that fails changes none
                node.grad = g if g.size <= SMALL else None
                if node.owner and (tensor := node.owner()) is not None and tensor._last.requires_grad:
                    old = tensor.grad
                    tensor._grad = copy_of(g, "C") if old is None else old + g

    def _seed(self, grad: Any) -> Value:
        value = self._value
        if not self._last.requires_grad:
            raise RuntimeError(
                "this Tensor depends on nothing that requires a gradient: create the inputs as "
                "Tensor(x, requires_grad=True), and compute it outside no_grad()"
            )
        if grad is not None:
            return self._like(grad, "backward's grad")
        if value.size != 1:
            raise ValueError(
                f"backward() needs one number, not shape {value.shape}: call .sum() or .mean() first, "
                "or pass the upstream gradient as backward(grad)"
            )
        return one_like(value)

    # The value

    def _current(self) -> Node:
        """The node for the value as it is now, with `_value` brought up to date."""
        if tracer := MODE.get().tracer:
            tracer.touch_value(self)
        if self._node is not None:
            return self._node
        if self._shown is None:
            self._assign(settled(self._value))
        elif not same_bits(self._shown, self._value):
            shown = self._shown
            self._assign(shown.copy())
            self._shown, self._node = shown, None
        elif sys.getrefcount(self._shown) <= 2:  # no one holds the copy any more, so stop comparing with it
            self._node, self._shown = self._last, None
        return self._last

    @property
    def node(self) -> Node:
        """The step that gave this Tensor its present value."""
        return self._current()

    def _read(self) -> tuple[Value, Node]:
        node = self._current()
        return self._value, node

    def _assign(self, value: Value, requires_grad: bool | None = None) -> None:
        """Start again as a leaf. Graphs recorded so far keep the old node, and the old value."""
        last = self._last
        self._value = value
        self._node = self._last = leaf(
            value, last.requires_grad if requires_grad is None else requires_grad, self
        )
        self._last.name = last.name
        self._shown = self._logits = None

    def _like(self, data: Any, what: str) -> Value:
        own = self._last.value
        value = as_value(data._constant(what, "t.detach()") if isinstance(data, Tensor) else data, own.dtype)
        if value.shape != own.shape:
            raise ValueError(
                f"{what} has shape {value.shape}, but {self.name or 'the Tensor'} has {self.shape}"
            )
        return value

    @property
    def data(self) -> Any:
        """The value, as NumPy holds it. A leaf's may be written to; no recorded graph will notice."""
        if self._shown is not None and not MODE.get().tracer:  # so that a loop over `t.data[i]` is linear
            return self._shown
        self._current()
        if not self._value.ndim:
            return self._value
        if self._shown is None:
            self._shown = self._value.copy()
            if self.is_leaf:
                self._node = None
            else:
                self._shown.setflags(write=False)
        return self._shown

    @data.setter
    def data(self, data: Any) -> None:
        if not self.is_leaf:
            raise RuntimeError("only a leaf's .data can be set, and this Tensor was computed: use .detach()")
        if tracer := MODE.get().tracer:
            tracer.touch_value(self)
        if self.dtype.kind != "f" and as_value(data, copy=False).dtype.kind == "f":
            raise TypeError(f"this Tensor holds {self.dtype}, which would lose fractions: make it of floats")
        self._assign(self._like(data, "the new .data"))

    @property
    def grad(self) -> Any:
        """The gradient that `backward()` found, or None."""
        if tracer := MODE.get().tracer:
            tracer.touch_grad(self, reading=True)
        if self._last.op is not None and self._last.grad is not None:
            return settled(self._last.grad).copy()
        if isinstance(self._grad, Later):
            self._grad = self._grad.get()
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if tracer := MODE.get().tracer:
            tracer.touch_grad(self, reading=False)
        self._grad = None if grad is None else self._like(grad, "the new .grad (None clears it)")
        self._last.grad = None

    @property
    def requires_grad(self) -> bool:
        return self._last.requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            raise RuntimeError("requires_grad can only be set on a leaf: use .detach()")
        self._current()
        floats = self.dtype.kind == "f" or not wanted
        self._assign(self._value if floats else self._value.astype(np.float64), bool(wanted))

    @property
    def is_leaf(self) -> bool:
        return self._last.op is None or not self._last.requires_grad

    @property
    def shape(self) -> tuple[int, ...]:
        return self._last.value.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._last.value.dtype  # type: ignore[no-any-return]

    @property
    def name(self) -> str | None:
        return self._last.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._last.name = name

    def named(self, name: str) -> Self:
        """Give this Tensor a name for pictures, formulas and errors."""
        self._last.name = name
        return self

    def detach(self) -> Tensor:
        """The same value, through which no gradient flows."""
        value, node = self._read()
        out = wrap(value, Node(node.value, False, None, (), NO_PARAMS))
        out._logits = self._logits and self._logits.detached()
        return out

    __add__, __radd__ = _arithmetic(arithmetic.add)
    __mul__, __rmul__ = _arithmetic(arithmetic.multiply)
    __truediv__, __rtruediv__ = _arithmetic(arithmetic.divide)
    __sub__ = _arithmetic(arithmetic.subtract)[0]  # `1 - a` is left to `apply`: see stable.py

    __iadd__ = _update(arithmetic.add)
    __isub__ = _update(arithmetic.subtract)
    __imul__ = _update(arithmetic.multiply)
    __itruediv__ = _update(arithmetic.divide)
    __ifloordiv__ = _update(arithmetic.floor_divide)
    __imod__ = _update(arithmetic.remainder)
    __ipow__ = _update(arithmetic.power)
    __imatmul__ = _update(linalg.matmul)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a Tensor cannot be changed in place: write t = t.at[i].set(v), or t.at[i].add(v)")


def _finish(node: Node, g: Value, retain_graph: bool) -> None:
    """Leave an intermediate's gradient on its node or, if large, with its Tensor if that is still held."""
    if type(node.value) is not Large:
        node.grad = g
    elif node.owner and (tensor := node.owner()) is not None:
        tensor._grad = Later(partial(_own_copy, g))
    if not retain_graph:
        node.saved = None
        if node.written:
            node.written.node.saved = None


def _own_copy(g: Value) -> Value:
    return settled(g).copy()
