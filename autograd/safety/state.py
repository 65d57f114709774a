"""The part of Tensor that changes: a leaf's value, writes in place, and views that follow their base."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ..fast.writes import IN_PLACE, is_private
from ..graph import Node
from ..mode import MODE, using
from ..ops import NO_PARAMS, Value
from ..ops.updates import At, setitem
from ..ops.views import View, Writable, laid_out
from ..values import Array, DType, Form, Shape, as_value
from .advice import is_being_updated, no_longer_a_leaf
from .cells import Refresher, ValueCell, leaf

if TYPE_CHECKING:
    from ..tensor import Tensor


class Stateful(Writable):
    __slots__ = ("__weakref__", "cell")
    _rank = 1
    cell: ValueCell

    @staticmethod
    def of(value: Array, node: Node) -> Tensor:
        raise NotImplementedError

    def _start(
        self, data: object, requires_grad: bool, name: str | None, dtype: DTypeLike | None = None
    ) -> None:
        if isinstance(data, Stateful):
            data = data._constant("Tensor(t)", "t itself, or t.detach() for a new start")
        value = as_value(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            if dtype is not None:
                raise TypeError(f"a Tensor that requires a gradient holds floats, not {value.dtype}")
            value = value.astype(np.float64)
        self.cell = ValueCell(value, leaf(value, bool(requires_grad), self))
        self.cell.node.name = name

    @property
    def node(self) -> Node:
        """The step that gave this Tensor its present value."""
        return self.cell.current()

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.cell.node.value.shape

    @property
    def size(self) -> int:
        """The number of entries."""
        return self.cell.node.value.size

    @property
    def dtype(self) -> DType:
        """The type of its entries."""
        return self.cell.node.value.dtype

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this Tensor. A leaf's can be set."""
        cell = self.cell
        return (cell.current() if type(cell.source) is Following else cell.node).requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            raise RuntimeError("requires_grad can only be set on a leaf: use .detach()")
        value = self._value()
        if bool(wanted) == self.cell.node.requires_grad:
            return
        floats = value.dtype.kind == "f" or not wanted
        self.cell.restart(value if floats else value.astype(np.float64), bool(wanted), self)

    @property
    def is_leaf(self) -> bool:
        """Whether it was not computed from a Tensor that requires a gradient."""
        return not self.requires_grad or self.cell.node.op is None

    def detach(self) -> Tensor:
        """The same value, through which no gradient flows."""
        node, cell = self.node, self.cell
        out = type(self).of(cell.held, Node(node.value, False, None, (), NO_PARAMS))
        out.cell.trail = cell.trail and cell.trail.detached()
        return out

    def _value(self) -> Value:
        self.cell.current()
        return self.cell.held

    def _constant(self, what: str, instead: str) -> Value:
        node = self.node
        if node.requires_grad:
            raise TypeError(
                f"{what} would lose the gradient of {node.name or 'this Tensor'}: write {instead}"
            )
        return self.cell.held

    def _like(self, data: object, what: str) -> Value:
        """`data` as a value of this Tensor's shape and dtype."""
        node = self.cell.node
        data = data._constant(what, "t.detach()") if isinstance(data, Stateful) else data
        value = as_value(data, node.value.dtype)
        if value.shape != node.value.shape:
            raise ValueError(
                f"{what} has shape {value.shape}, but {node.name or 'the Tensor'} has {self.shape}"
            )
        return value

    def _data(self) -> Value:
        node = self.cell.node
        ESCAPES.note(node)
        if node.op is not None and node.requires_grad and is_being_updated():
            raise RuntimeError(no_longer_a_leaf(self))
        if self._view and is_being_updated():
            return self._value().copy()  # which the setter then writes to the base
        return self.cell.shown()

    def _set_data(self, data: object) -> None:
        if not self.is_leaf:
            raise RuntimeError(no_longer_a_leaf(self))
        if self.dtype.kind != "f" and as_value(data, copy=False).dtype.kind == "f":
            raise TypeError(f"this Tensor holds {self.dtype}, which would lose fractions: make it of floats")
        value = self._like(data, "the new .data")
        if self._view:
            with using(recording=False):
                self[...] = value
            return
        if tracer := MODE.get().tracer:
            tracer.touch_value(self.cell)
        self._refuse_cutting()
        self.cell.restart(value, owner=self)

    # Writes: ops/views.py has NumPy's rules for them

    @property
    def _view(self) -> View | None:
        source = self.cell.source
        return source.view if type(source) is Following else None

    def _follow(self, view: View | None) -> None:
        self.cell.source = Following(view) if view else None

    def _layout(self) -> Value:
        value = self._value()
        return value._layout() if isinstance(value, Writable) else value

    def _lay_out(self, like: Value) -> None:
        self.cell.held = laid_out(self.cell.held, like)

    def _changes_in_place(self) -> bool:
        node = self.cell.node
        return bool(node.value.shape) or (not MODE.get().recording and node.op is None and node.requires_grad)

    def _store(self, at: At | None, value: Value) -> None:
        """Point the cell at the written value: as a new leaf for a parameter, else as a recorded step."""
        cell, old = self.cell, self.node
        is_parameter = old.requires_grad and old.op is None and old.owner is not None
        if not MODE.get().recording:
            self._refuse_cutting()
        elif is_parameter:
            name = old.name or "t"
            raise RuntimeError(
                f"cannot write into {old.name or 'this Tensor'}, a leaf that requires a gradient. To update "
                f"it, do so inside `with no_grad():`; to compute with it, start from {name}.copy()"
            )
        if at is None:
            new = value
            new._lay_out(self._layout())
        elif is_private(cell) and not MODE.get().tracer and not MODE.get().watcher:
            new = at.set(value, IN_PLACE)
            new.cell.node.op = setitem if new.cell.node.op is IN_PLACE else new.cell.node.op
        else:
            new = at.set(value)
            new._lay_out(self._layout())
        if is_parameter:
            return cell.restart(new.cell.held)
        node = new.cell.node
        node.name = old.name
        if node.op is None or type(node.value) is Form:
            node.owner = weakref.ref(self)
        if old.op is not None:
            old.owner = None  # its gradient is no longer this Tensor's
        cell.held, cell.node, cell.source, cell.trail, cell.grad = new.cell.held, node, None, None, None

    def _refuse_cutting(self) -> None:
        """Only a leaf of the user's own can take a new value with no record of the change."""
        node = self.cell.node
        if node.requires_grad and (node.op is not None or node.owner is None):
            raise RuntimeError(
                f"a write under no_grad() or to .data would cut {node.name or 'this Tensor'} off from its "
                "graph: write t[i] = v outside no_grad(), or change t.detach()"
            )


class Following(Refresher):
    """Keeps a view in step with its base."""

    __slots__ = ("recording", "seen", "view")

    def __init__(self, view: View) -> None:
        self.view, self.copy = view, None
        self.seen, self.recording = view.root.cell.node, MODE.get().recording

    def is_current(self) -> bool:
        base = self.view.root.cell
        return base.node is self.seen and base.source is None

    def refresh(self, cell: ValueCell) -> None:
        if (node := self.view.root.node) is not self.seen:
            with using(recording=self.recording):
                new = self.view.of(self.view.root).cell
            new.node.name, new.node.owner = cell.node.name, new.node.owner and cell.node.owner
            cell.held, cell.node, cell.trail, cell.grad = new.held, new.node, None, None
            self.seen, self.copy = node, None


def peek(x: object) -> Value:
    """A Tensor's value, to check or to show it. Unlike `.data` it is no copy: never write to it.

    What is not a Tensor passes through.
    """
    if not isinstance(x, Stateful):
        return x
    x.cell.current()
    return x.cell.held


def base_of(cell: ValueCell) -> ValueCell | None:
    """The cell of the Tensor that this one is a view of, if any."""
    return cell.source.view.root.cell if type(cell.source) is Following else None


class Escapes:
    """How lately a value that requires a gradient was taken out of the graph, by `.item()` or `.data`."""

    newest = -1  # the order of its node

    def note(self, node: Node) -> None:
        if node.requires_grad and node.order > self.newest:
            self.newest = node.order


ESCAPES = Escapes()
