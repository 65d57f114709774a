"""NumPy's rules for writes and views, on values that never change.

A write makes a new value for the array that owns the memory, the root. Each view knows the steps by which
it came from the root, so it can be made again from the new value, and a write to it can be carried back.
"""

from __future__ import annotations

import dis
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from . import arithmetic, linalg, logic
from .arranging import windows
from .base import NUMPY, Op, Params, Value, implements
from .indexing import ARRAY, getitem, join_index
from .operand import Operand
from .selection import diagonal
from .shape import as_array, broadcast_to, cast, reshape, transpose
from .updates import At

# The operations that may give a view, each with what NumPy does to an array.
VIEWS: dict[Op, Callable[..., Value]] = {
    getitem: lambda x, index: x[tuple([0 if part is ARRAY else part for part in index])],
    reshape: reshape.forward,
    transpose: transpose.forward,
    windows: windows.forward,
    broadcast_to: np.broadcast_to,
    diagonal: lambda x, offset: x.diagonal(offset, -2, -1),
}
_TRUTHS = frozenset({bool, np.bool_})


@dataclass(slots=True, eq=False)
class View:
    """`op(base, *numbers, **params)`, where the base is the view `before`, or else `root`."""

    root: Any
    before: View | None
    op: Op
    numbers: Sequence[Value]  # the parts of an index that were computed, as by argmax
    params: Params

    def steps(self) -> list[View]:
        found = [self]
        while found[-1].before:
            found.append(found[-1].before)
        return found[::-1]

    def of(self, root: Value) -> Value:
        for step in self.steps():
            root = step.op(root, *step.numbers, **step.params)
        return root


def link(out: Writable, op: Op, args: Sequence[Value], params: Params) -> None:
    """Make `out`, which is `op(*args, **params)`, a view of the first of `args` if it is one in NumPy."""
    base, numbers = args[0], args[1:]
    if numbers and not (isinstance(base, type(out)) and all(map(_is_integer, numbers))):
        return
    if op is reshape and not _reshapes_in_place(base, out.shape):
        return
    if op is getitem and not _TRUTHS.isdisjoint(map(type, params["index"])):
        return
    before = base._view
    out._follow(View(before.root if before else base, before, op, numbers, params))


def _is_integer(x: Value) -> bool:
    return isinstance(x, Writable) and x.dtype.kind in "iu" and not x._changes_in_place()


def _same(these: Sequence[Value], those: Sequence[Value]) -> bool:
    return all(map(operator.is_, these, those))


def _refuse_shuffling() -> None:
    """np.random's shuffle swaps the rows of what is not an array as Python would, which loses one."""
    frame = sys._getframe(2)
    if (
        "shuffle" in frame.f_code.co_names
        and dis.opname[frame.f_code.co_code[frame.f_lasti]] != "STORE_SUBSCR"
    ):
        raise TypeError("np.random cannot shuffle a Tensor in place: write t[rng.permutation(len(t))]")


def _in_memory(x: Writable) -> Value:
    """An array that is laid out as `x` would be in NumPy, where a root has memory of its own."""
    view = x._view
    array = (view.root if view else x)._layout()
    array = array if array.flags.forc else np.empty_like(array)
    for step in view.steps() if view else ():
        array = VIEWS[step.op](array, **step.params)
    return array


def _reshapes_in_place(x: Writable, shape: tuple[int, ...]) -> bool:
    if not x.shape or not x.size:
        return False
    if len(x.shape) == 1 or [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        return True
    array = _in_memory(x)
    return bool(array.flags.c_contiguous or np.may_share_memory(array, array.reshape(shape)))


def laid_out(value: Value, like: Value) -> Value:
    """`value` in the memory order of the array `like`, which decides what a later reshape shares."""
    if isinstance(value, Writable):
        value = value.copy("K")
        value._lay_out(like)
    elif type(value) is np.ndarray and value.ndim > 1:
        in_rows = value.flags.c_contiguous and like.flags.c_contiguous
        if not in_rows and value.strides != (out := np.empty_like(like, value.dtype)).strides:
            out[...] = value
            return out
    return value


def _in_place(op: Op) -> Callable[[Any, Any], Any]:
    def method(self: Writable, other: Value) -> Value:
        if not self._changes_in_place():
            return NotImplemented  # a number, which `+=` only rebinds
        self._become(op(self, other))
        return self

    return method


class Writable(Operand):
    """An Operand that takes `x += y` and `x[i] = v`. A subclass gives the first six methods."""

    __slots__ = ()

    @property
    def _view(self) -> View | None:
        raise NotImplementedError

    def _follow(self, view: View | None) -> None:
        """Be this view from now on, or no view."""
        raise NotImplementedError

    def _layout(self) -> Value:
        """An array with this one's order in memory."""
        raise NotImplementedError

    def _lay_out(self, like: Value) -> None:
        raise NotImplementedError

    def _changes_in_place(self) -> bool:
        raise NotImplementedError

    def _store(self, at: At | None, value: Value) -> None:
        """For a root: take the value of `at.set(value)`, or with no `at` the fresh result `value`."""
        raise NotImplementedError

    def __setitem__(self, key: Any, value: Value) -> None:
        if not self._changes_in_place():
            raise TypeError("a scalar cannot be changed in place: write t = v, or give it an axis")
        at, view = At(self, key), value._view if isinstance(value, Writable) else None
        is_part = (
            view and view.op is getitem and view.before is self._view and (view.before or view.root is self)
        )
        if view and is_part and view.params["index"] == at.index and _same(view.numbers, at.arrays):
            return  # the end of `x[i] += v`, which has been written through the view
        if is_part:
            _refuse_shuffling()
        if self.dtype.kind != "f" and (value := as_array(value)).dtype.kind == "f":
            if getattr(value, "requires_grad", False):
                raise TypeError(
                    f"this array holds {self.dtype}, which would lose the gradient: make it of floats"
                )
            value = cast(value, self.dtype)
        self._write(at, value)

    def _become(self, new: Value) -> None:
        if new.shape != self.shape:
            raise ValueError(f"cannot store a result of shape {new.shape} in place in shape {self.shape}")
        if new.dtype != self.dtype:
            if not np.can_cast(new.dtype, self.dtype, "same_kind"):
                raise TypeError(f"cannot store {new.dtype} in place in {self.dtype}: write x = x + ...")
            new = cast(new, self.dtype)
        self._write(None, new)

    def _write(self, at: At | None, value: Value) -> None:
        view, root = self._view, self
        while view:  # carry the write back, one view at a time
            value, at, root = at.set(value) if at else value, None, view.root
            base = view.before.of(root) if view.before else root
            if view.op is getitem:
                at = At(base, join_index(view.params["index"], iter(view.numbers)))
            elif view.op is reshape:
                value = value.reshape(base.shape)
            elif view.op is transpose:
                value = value.transpose(np.argsort(view.params["axes"]).tolist())
            else:
                raise ValueError(
                    f"what np.{view.op.name} returns is read-only: write to its base, or to a .copy()"
                )
            view = view.before
        root._store(at, value)

    def _unshared(self, args: Any) -> Any:
        for x in args:
            if x is self:
                return self.copy("K")
        if self._view:
            self._follow(None)
        return self

    def _ordered_as(self, other: Value) -> Any:
        if len(self.shape) > 1 and self.shape == other.shape and isinstance(other, Writable):
            self._lay_out(other._layout())
        return self

    def _is_contiguous(self) -> bool:
        return not self.shape or bool(_in_memory(self).flags.c_contiguous)

    def copy(self, order: str = "C") -> Self:
        """The same value, which later writes to this one do not reach. Gradients flow through it."""
        out = self._alias()
        if order in "CF" and len(self.shape) > 1 and not self._layout().flags[order]:
            out._lay_out(np.empty(self.shape, bool, "C" if order == "C" else "F"))
        return out

    def _alias(self) -> Self:
        return +self  # type: ignore[no-any-return]

    def sort(self, axis: int = -1) -> None:
        """Sort in place."""
        self[...] = NUMPY[np.sort](self, axis)

    def fill(self, value: Value) -> None:
        """Set every entry, in place."""
        self[...] = value

    __iadd__ = _in_place(arithmetic.add)
    __isub__ = _in_place(arithmetic.subtract)
    __imul__ = _in_place(arithmetic.multiply)
    __itruediv__ = _in_place(arithmetic.divide)
    __ifloordiv__ = _in_place(arithmetic.floor_divide)
    __imod__ = _in_place(arithmetic.remainder)
    __ipow__ = _in_place(arithmetic.power)
    __imatmul__ = _in_place(linalg.matmul)
    __iand__ = _in_place(logic.bitwise_and)
    __ior__ = _in_place(logic.bitwise_or)
    __ixor__ = _in_place(logic.bitwise_xor)


def _target(x: Value, name: str) -> Writable:
    if not isinstance(x, Writable):
        raise TypeError(
            f"np.{name} cannot write a Tensor into a plain array: make that with np.zeros(n, like=t)"
        )
    return x


@implements(np.copyto)
def _copyto(dst: Value, src: Value, *, where: Value = True) -> None:
    _target(dst, "copyto")[...] = src if where is True else np.where(where, src, dst)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Value, val: Value) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"an array of shape {a.shape} has no diagonal to fill")
    places, val = np.arange(min(a.shape)), as_array(val)
    _target(a, "fill_diagonal")[(places,) * a.ndim] = val.reshape(-1)[places % val.size] if val.ndim else val
