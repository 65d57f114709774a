"""Picking entries out: by position, by order, or along a diagonal. All of it is indexing."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .base import INPUTS, NOTHING, Op, Unsupported, Value, define, implements
from .indexing import ARRAY, Scattered, index_into, scatter
from .logic import where
from .shape import along, as_array, broadcast_to, permuted, reshaped


def one_axis(a: Value, axis: int | None) -> tuple[Value, int]:
    """NumPy's convention that no axis means the flattened array."""
    a = as_array(a)
    if axis is None or not a.ndim:
        a, axis = reshaped(a, (a.size,)), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


def _position_of(function: Any) -> Op:
    op = define(
        function.__name__,
        lambda x, axis, keepdims: function(x, axis, keepdims=keepdims),
        spelling=f"np.{function.__name__}",
    )
    implements(function)(lambda a, axis=None, *, keepdims=False: op(a, axis=axis, keepdims=bool(keepdims)))
    return op


argmax = _position_of(np.argmax)
argmin = _position_of(np.argmin)
argsort = define("argsort", lambda x, axis, stable: np.argsort(x, axis, stable=stable), spelling="np.argsort")


@implements(np.argsort)
def _argsort(
    a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Value:
    a, axis = one_axis(a, axis)
    return argsort(a, axis=axis, stable=bool(stable) or kind in ("stable", "mergesort"))


def _positions(shape: tuple[int, ...], indices: Value, axis: int) -> list[Value]:
    """The index that takes `indices` along one axis, and every place along the others."""
    return [
        indices if i == axis else np.arange(n).reshape((n,) + (1,) * (len(shape) - 1 - i))
        for i, n in enumerate(shape)
    ]


def _sorted(x: Value, axis: int, stable: bool) -> Value:
    if type(x) is np.ndarray:
        return np.sort(x, axis, stable=stable)
    return _take_along_axis(x, argsort(x, axis=axis, stable=stable), axis)


def _sort_rule(g: Value, out: Value, x: Value, axis: int, stable: bool) -> Value:
    places = _positions(x.shape, argsort(x, axis=axis, stable=stable), axis)
    return Scattered(g, (ARRAY,) * x.ndim, places, x.shape)


sort = define("sort", _sorted, _sort_rule, kind="move", composite=True, spelling="np.sort", saves=INPUTS)


@implements(np.sort)
def _sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    a, axis = one_axis(a, axis)
    return sort(a, axis=axis, stable=bool(stable) or kind in ("stable", "mergesort"))


@implements(np.take)
def _take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a, axis = one_axis(a, axis)
    if mode not in ("raise", "wrap", "clip"):
        raise Unsupported(f"mode={mode!r}")
    if type(indices) is not int or mode != "raise":
        indices = as_array(indices)
        if indices.dtype.kind == "b" or not indices.size:  # here booleans are positions, not a mask
            indices = indices.astype(np.intp)
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return index_into(a, along(axis, indices))


@implements(np.take_along_axis)
def _take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    (arr, axis), indices = one_axis(arr, axis), as_array(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"np.take_along_axis takes integer indices, not {indices.dtype}")
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices {indices.shape} must have as many axes as the array {arr.shape}")
    return index_into(arr, tuple(_positions(arr.shape, indices, axis)))


def _diagonal_positions(rows: int, columns: int, offset: int) -> tuple[Value, Value]:
    top, left = max(-offset, 0), max(offset, 0)
    n = min(rows - top, columns - left)
    return np.arange(top, top + n), np.arange(left, left + n)


diagonal = define(  # of the last two axes
    "diagonal",
    lambda a, offset: a[(..., *_diagonal_positions(a.shape[-2], a.shape[-1], offset))],
    lambda g, out, a, offset: Scattered(
        g, (..., ARRAY, ARRAY), _diagonal_positions(a.shape[-2], a.shape[-1], offset), a.shape
    ),
    kind="move",
    spelling="np.linalg.diagonal",
    composite=True,
    saves=NOTHING,
)


def _on_a_diagonal(v: Value, k: int) -> Value:
    n = v.size + abs(k)
    return scatter(v, *_diagonal_positions(n, n, k), indices=((ARRAY, ARRAY),), shape=(n, n))


diag = define(  # the matrix of a vector
    "diag",
    _on_a_diagonal,
    lambda g, out, v, k: diagonal(g, offset=k),
    kind="move",
    composite=True,
    spelling="np.diag",
    saves=NOTHING,
)
trace = define(  # of one matrix
    "trace",
    lambda a: diagonal(a, offset=0).sum(),
    lambda g, out, a: diagonal.rules[0](broadcast_to(g, shape=(min(a.shape),)), out, a, 0),
    kind="sum",
    composite=True,
    spelling="np.trace",
    saves=NOTHING,
)


@implements(np.diagonal, view=True)
def _diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    if a.ndim < 2:
        raise ValueError(f"a diagonal needs at least two axes, and shape {a.shape} has {a.ndim}")
    pair = [normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)]
    if pair[0] == pair[1]:
        raise ValueError("axis1 and axis2 of a diagonal cannot be the same")
    a = permuted(a, [i for i in range(a.ndim) if i not in pair] + pair)
    return diagonal(a, offset=operator.index(offset))


@implements(np.diag, view=True)
def _diag(v: Value, k: int = 0) -> Value:
    if v.ndim == 2:
        return _diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag takes a vector or a matrix, not shape {v.shape}")
    return diag(v, k=operator.index(k))


@implements(np.trace)
def _trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Value:
    if (a.ndim, offset, axis1, axis2) == (2, 0, 0, 1) and dtype is None:
        return trace(a)
    return _diagonal(a, offset, axis1, axis2).sum(-1, dtype)


def _triangle(m: Value, k: int) -> Value:
    return np.tri(m.shape[max(m.ndim - 2, 0)], m.shape[-1], k, bool)


implements(np.tril)(lambda m, k=0: where(_triangle(m, k), m, m.dtype.type(0)))
implements(np.triu)(lambda m, k=0: where(_triangle(m, k - 1), m.dtype.type(0), m))
