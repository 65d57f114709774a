"""Quicker ways to do what some of NumPy's functions do slowly. They take and give plain arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

MANY = 256  # entries, below which NumPy's own function is as quick
SHORT_AXIS = 32  # NumPy's reductions pay about 20 ns for each row, which a short one does not repay
LONG_SUM = 4096  # terms, above which NumPy's pairwise sum is the more accurate

_add_up: Any = np.add.reduce


def power(x: Any, y: Any) -> Any:
    """`x ** y`. For a whole exponent above 2, NumPy takes ten times as long as multiplying does."""
    if type(x) is not np.ndarray or type(y) not in (int, float) or x.size < MANY or x.dtype.char not in "fd":
        return x**y
    if y not in (3, 4, 5, 6, -2, -3, -4, -5, -6):
        return x**y
    x = 1 / x if y < 0 else x
    out = x * x
    for _ in range(abs(int(y)) - 2):
        out *= x
    return out


@functools.lru_cache(64)
def _ones(n: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ones(n, dtype)


def total(x: Any, axis: tuple[int, ...], keepdims: bool = False) -> Any:
    """`x.sum(axis)`. Over the first or the last axes it is a product with ones, which BLAS does quickly."""
    if type(x) is not np.ndarray or type(axis) is not tuple or not 0 < len(axis) < x.ndim:
        return _add_up(x, axis, keepdims=keepdims)
    if x.dtype.char in "fd" and x.flags.c_contiguous and x.size:
        count = len(axis)
        if (
            axis[-1] == count - 1 and (n := math.prod(x.shape[:count])) < x.size
        ):  # NumPy adds these in turn too
            ones = _ones(n, x.dtype) if n <= LONG_SUM else np.ones(n, x.dtype)
            out = ones.dot(x) if x.ndim == 2 else ones.dot(x.reshape(n, -1)).reshape(x.shape[count:])
            return out.reshape((1,) * count + out.shape) if keepdims else out
        if x.size >= MANY and axis[0] == x.ndim - count and (n := math.prod(x.shape[-count:])) <= LONG_SUM:
            return x.reshape(-1, n).dot(_ones(n, x.dtype)).reshape(x.shape[:-count] + (1,) * count * keepdims)
    return _add_up(x, axis, keepdims=keepdims)


def extreme(ufunc: np.ufunc, x: Any, axis: tuple[int, ...], keepdims: bool = False) -> Any:
    """`x.max(axis)` or `x.min(axis)`. A short last axis is moved to the front, so that the loops are long."""
    if (
        type(x) is np.ndarray
        and axis == (x.ndim - 1,)
        and 0 < x.shape[-1] <= SHORT_AXIS
        and x.size >= 4 * MANY
    ):
        out = ufunc.reduce(np.ascontiguousarray(np.moveaxis(x, -1, 0)), 0)
        return out[..., None] if keepdims else out
    return ufunc.reduce(x, axis, keepdims=keepdims)


def add_rows(out: NDArray[Any], rows: NDArray[Any], values: Any) -> None:
    """`np.add.at(out, rows, values)`, which is only quick on vectors."""
    values = np.broadcast_to(values, rows.shape + out.shape[1:])
    width = math.prod(out.shape[1:])
    if out.ndim == 1 or values.size < MANY or not out.flags.c_contiguous:
        np.add.at(out, rows, values)
    elif width <= SHORT_AXIS:
        for column, part in zip(out.reshape(-1, width).T, values.reshape(-1, width).T):
            np.add.at(column, rows.reshape(-1), part)
    else:
        if not -len(out) <= rows.min() <= rows.max() < len(out):
            out[rows]  # raises
        places = rows.reshape(-1, 1).astype(np.intp) * width + np.arange(width)
        np.add.at(out.reshape(-1), places.reshape(-1), values.reshape(-1))
