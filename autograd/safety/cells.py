"""Where values that can change are kept. Cells alone know of snapshots, laziness and tracing."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..graph import Node
from ..lazy import Lazy, force
from ..mode import MODE
from ..ops import NO_PARAMS, Value
from ..values import Array, kept, same_bits

if TYPE_CHECKING:
    from .trails import Trail


class Cell:
    """A number or an array that may change between calls of a compiled function, or inside it.

    Replace `.value`; do not write into it. Under `jit` it reads as a stand-in that supports arithmetic.
    """

    __slots__ = ("held",)
    __module__ = "autograd.extend"  # as pickles name it

    def __init__(self, value: Value) -> None:
        self.held = value
        if tracer := MODE.get().tracer:
            tracer.new_cells.append(self)

    @property
    def value(self) -> Value:
        if tracer := MODE.get().tracer:
            tracer.touch_cell(self)
        if isinstance(self.held, Lazy):
            self.held = self.held.force()
        return self.held

    @value.setter
    def value(self, value: Value) -> None:
        if tracer := MODE.get().tracer:
            tracer.touch_cell(self)
        self.held = value

    def __reduce__(self) -> tuple[type[Cell], tuple[Value]]:
        return Cell, (self.value,)


def leaf(value: Array, requires_grad: bool, owner: object = None) -> Node:
    node = Node(kept(value), requires_grad, None, (), NO_PARAMS)
    if owner is not None:
        node.owner = weakref.ref(owner)
    return node


class ValueCell:
    """What a Tensor holds. An array in it is never changed where anyone can see: it is replaced."""

    __slots__ = ("grad", "held", "node", "source", "trail")

    def __init__(self, value: Array, node: Node) -> None:
        self.held: Value = value
        self.node = node
        self.source: Refresher | None = None  # what may have changed the value since `node` was recorded
        self.trail: Trail | None = None  # for a stabler formula: see shortcuts.py
        self.grad: Array | Lazy | None = None

    def current(self) -> Node:
        """The node for the value as it is now, with `held` brought up to date."""
        if tracer := MODE.get().tracer:
            tracer.touch_value(self)
        if self.source is not None:
            self.source.refresh(self)
        return self.node

    def restart(self, value: Array, requires_grad: bool | None = None, owner: object = None) -> None:
        """Be a new leaf. Graphs recorded so far keep the old node, and the old value."""
        old = self.node
        node = self.node = leaf(value, old.requires_grad if requires_grad is None else requires_grad, owner)
        node.name, node.owner = old.name, node.owner or old.owner
        self.held, self.source, self.trail = value, None, None

    def defer(self, value: Lazy) -> None:
        """Hold a value that is only worked out, and given a node, when it is next read."""
        self.held, self.source = value, PENDING

    def backup(self) -> Callable[[], None]:
        """A function that puts the value back as it is now, down to the node that graphs know it by."""
        state = self.held, self.node, self.source, self.trail

        def restore() -> None:
            self.held, self.node, self.source, self.trail = state

        return restore

    def shown(self) -> Value:
        """The value for users: a copy, which is watched for writes if this is a leaf."""
        if (
            type(self.source) is Snapshot and not MODE.get().tracer
        ):  # so that a loop over `t.data[i]` is linear
            return self.source.copy
        node = self.current()
        if not self.held.ndim:
            return self.held
        if self.source is None:
            self.source = Refresher() if node.requires_grad and node.op else Snapshot()
        if self.source.copy is None:
            self.source.copy = self.held.copy()
            if type(self.source) is not Snapshot:
                self.source.copy.setflags(write=False)
        return self.source.copy

    def gradient(self) -> Value:
        if tracer := MODE.get().tracer:
            tracer.touch_grad(self, reading=True)
        if self.node.op is not None and self.node.grad is not None:
            return force(self.node.grad).copy()
        if isinstance(self.grad, Lazy):
            self.grad = self.grad.force()
        return self.grad

    def set_gradient(self, grad: Array | None) -> None:
        if tracer := MODE.get().tracer:
            tracer.touch_grad(self, reading=False)
        self.grad, self.node.grad = grad, None


class Refresher:
    """Keeps a cell up to date with something outside it. This plain one only holds a read-only `.data`."""

    __slots__ = ("copy",)

    def __init__(self) -> None:
        self.copy: Value = None  # what `.data` has handed out

    def refresh(self, cell: ValueCell) -> None:
        pass


class Snapshot(Refresher):
    """A leaf's `.data`, which its user may write to at any time."""

    __slots__ = ()

    def refresh(self, cell: ValueCell) -> None:
        if not same_bits(self.copy, cell.held):
            cell.restart(self.copy.copy())
            cell.source = self
        elif sys.getrefcount(self.copy) <= 2:  # no one holds the copy any more, so stop comparing with it
            cell.source = None


class _Pending(Refresher):
    __slots__ = ()

    def refresh(self, cell: ValueCell) -> None:
        cell.restart(force(cell.held))


PENDING = _Pending()
