"""Filling an array entry by entry in linear time: an array that nothing else can see is changed in place."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Node
from ..lazy import Share, force
from ..ops import Op, Params, Value
from ..ops.base import Recorder, Rule
from ..ops.indexing import Index, Scattered
from ..ops.updates import overwritten, setitem
from ..values import Array, Form

if TYPE_CHECKING:
    from ..safety.cells import ValueCell


def _in_place(x: Value, value: Value, *arrays: Value, index: Index) -> Value:
    # A new view, so that the weak references by which nodes know the old value die with it.
    return overwritten(x, value, *arrays, index=index)[...]


IN_PLACE = Op(setitem.name, _in_place, *setitem.rules, kind=setitem.kind, saves=setitem.saves)


def is_private(cell: ValueCell) -> bool:
    """Whether the memory of the cell's value can be reached through the cell alone."""
    if type(cell.held) is not np.ndarray or sys.getrefcount(cell.held) > 2:  # the cell's, and the call's
        return False
    x: Value = cell.held
    if not (type(x.base) is np.ndarray and x.base.flags.owndata and x.flags.writeable and x.flags.forc):
        return False
    return sys.getrefcount(x.base) == 2 and not weakref.getweakrefcount(x.base)


class Draft(Share):
    """The gradient of an array that was written to later. No one can ask for it, so it changes in place."""

    __slots__ = ("array", "dtype", "shape")
    precedence = 2

    def __init__(self, array: Value) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __add__(self, other: Value) -> Value:
        if type(other) is Scattered and other.add_to(self.array):
            return self
        return self.array + force(other)

    def force(self) -> Value:
        return self.array


class _GivenUp(Recorder):
    """An array that `setitem` may change, since no one will look at it again."""

    def __init__(self, array: Value) -> None:
        self.array = array

    def _apply(self, op: Op, args: Sequence[Value], params: Params) -> Value:
        return overwritten(self.array, *args[1:], **params)


def draft_rules(node: Node, g: Array | Draft) -> Sequence[Rule]:
    """The rules of a `setitem` node, for plain values. Both run now, as the second changes `g` in place."""
    assert node.saved
    array, base = g.array if isinstance(g, Draft) else np.array(g), node.inputs[0]
    piece = np.array(setitem.rules[1](array, *node.saved, **node.params))[()]
    rest = setitem.rules[0](_GivenUp(array), *node.saved, **node.params)
    unseen = base.op is setitem and type(base.value) is Form and not (base.owner and base.owner() is not None)
    return (lambda *_, **__: Draft(rest) if unseen else rest), (lambda *_, **__: piece)
