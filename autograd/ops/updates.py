"""`x.at[i].set(v)` and `x.at[i].add(v)`: item assignment that makes a new array."""

from __future__ import annotations

from typing import Any

import numpy as np

from .base import Op, Value, define
from .indexing import ARRAY, Index, getitem, join_index, scatter, split_index
from .logic import where
from .shape import as_array, cast, reshaped


def overwritten(x: Value, value: Value, *arrays: Value, index: Index) -> Value:
    x[join_index(index, iter(arrays)) if arrays else index] = value
    return x


def _setitem(x: Value, value: Value, *arrays: Value, index: Index) -> Value:
    return overwritten(np.array(x), value, *arrays, index=index)[()]


def _written(g: Value, out: Value, x: Value, value: Value, *arrays: Value, index: Index) -> Value:
    share = getitem(g, *arrays, index=index)
    if share.size > 1 and any(
        array.dtype.kind != "b" for array in arrays
    ):  # of several writes to one place, the last counts
        turns = np.arange(share.size).reshape(share.shape)
        last = setitem(np.zeros(x.shape, np.intp), turns, *arrays, index=index)
        share = where(getitem(last, *arrays, index=index) == turns, share, 0)
    return share


setitem: Op = define(
    "setitem",
    _setitem,
    lambda g, out, x, value, *arrays, index: setitem(g, 0, *arrays, index=index),
    _written,
    symbol="[]=",
    kind="move",
    saves=slice(3, None),
)


class At:
    """What `x.at` and `x.at[key]` are."""

    def __init__(self, x: Value, key: Any = ...) -> None:
        self.x = x
        self.index, self.arrays = split_index(key)

    def __getitem__(self, key: Any) -> At:
        return At(self.x, key)

    def set(self, value: Value, op: Op = setitem) -> Any:
        """A copy of `x` with `value` at the key."""
        x, value = self._operands(value)
        if (mask := self._mask(value)) is not None:
            return where(mask, value, x)
        return op(x, value, *self.arrays, index=self.index)

    def add(self, value: Value) -> Any:
        """A copy of `x` with `value` added at the key, once for each time that it names a place."""
        x, value = self._operands(value)
        if (mask := self._mask(value)) is not None:
            return x + where(mask, value, x.dtype.type(0))
        return x + scatter(value, *self.arrays, indices=(self.index,), shape=x.shape)

    def _operands(self, value: Value) -> tuple[Value, Value]:
        x, value = self.x, as_array(value)
        if x.dtype.kind != "f" and value.dtype.kind == "f":  # NumPy would cut the fractions off
            x = cast(x, np.result_type(x.dtype, value.dtype))
        shape = value.shape
        while shape[:1] == (1,):  # NumPy ignores these, even where the target has fewer axes
            shape = shape[1:]
        return x, reshaped(value if value.dtype == x.dtype else cast(value, x.dtype), shape)

    def _mask(self, value: Value) -> Value:
        """The key as a condition for `where`, if it is one. Then no shape depends on its values."""
        if self.index != (ARRAY,) or self.arrays[0].dtype.kind != "b":
            return None
        mask, shape = self.arrays[0], self.x.shape
        if mask.shape != shape[: mask.ndim] or value.ndim > len(shape) - mask.ndim:
            return None
        if np.broadcast_shapes(value.shape, shape[mask.ndim :]) != shape[mask.ndim :]:
            return None
        return reshaped(mask, mask.shape + (1,) * (len(shape) - mask.ndim))
