"""Reductions. As operations they take `axis` as a sorted tuple of non-negative axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..fast import kernels
from .base import NOTHING, Op, Value, define, implements
from .shape import broadcast_to, cast

Axes = tuple[int, ...]
ALL_AXES = [tuple(range(ndim)) for ndim in range(65)]  # as many as NumPy allows


def axes_of(x: Value, axis: Any) -> Axes:
    if axis is None:
        return ALL_AXES[len(x.shape)]
    if type(axis) is int:
        return (normalize_axis_index(axis, len(x.shape)),) if x.shape or axis not in (0, -1) else ()
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def count(x: Value, axis: Axes) -> int:
    return x.size if len(axis) == x.ndim else math.prod([x.shape[i] for i in axis])


def restore_axes(reduced: Value, x: Value, axis: Axes) -> Value:
    """A reduction of `x` with its lost axes put back, so that it broadcasts against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    return reduced.reshape([1 if i in axis else n for i, n in enumerate(x.shape)])


def _spread(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    if isinstance(g, np.generic) and x.shape:  # one number that stands for every entry
        return np.ndarray(x.shape, g.dtype, g, 0, (0,) * x.ndim)
    return broadcast_to(restore_axes(g, x, axis), shape=x.shape)


def _spread_evenly(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    if g.dtype.itemsize == 2:  # float16 cannot count past 65,504
        g = g.astype(np.float32)
    return _spread(g / count(x, axis), out, x, axis, keepdims)


def _share_among_ties(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    chosen = (x == restore_axes(out, x, axis)).astype(g.dtype)
    return chosen * (restore_axes(g, x, axis) / total(chosen, axis=axis, keepdims=True))


def reducer(ufunc: Any) -> Callable[..., Value]:
    return lambda x, axis, keepdims: ufunc.reduce(x, axis, keepdims=keepdims)


def _mean(x: Value, axis: Axes, keepdims: bool) -> Value:
    if x.dtype.char not in "fd" or not x.size:  # NumPy adds up narrower types in a wider one
        return np.mean(x, axis, keepdims=keepdims)
    return total.forward(x, axis, keepdims) / count(x, axis)


def reduction(op: Op, *functions: Callable[..., Any]) -> Op:
    """Give `op` the arguments of NumPy's reductions."""

    @implements(*functions)
    def call(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
        return op(a, axis=axes_of(a, axis), keepdims=bool(keepdims))

    return op


def accumulation(op: Op, function: Callable[..., Any]) -> Op:
    """As `reduction`, for those that also take the `dtype` to work in."""

    @implements(function)
    def call(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
        if dtype is None:
            return op(a, axis=axes_of(a, axis), keepdims=bool(keepdims))
        return cast(call(cast(a, dtype), axis, keepdims=keepdims), dtype)

    return op


total = accumulation(define("sum", kernels.total, _spread, kind="sum", saves=NOTHING), np.sum)
mean = accumulation(define("mean", _mean, _spread_evenly, kind="sum", saves=NOTHING), np.mean)
amax = reduction(
    define("max", functools.partial(kernels.extreme, np.maximum), _share_among_ties), np.max, np.amax
)
amin = reduction(
    define("min", functools.partial(kernels.extreme, np.minimum), _share_among_ties), np.min, np.amin
)
every = reduction(define("all", reducer(np.logical_and)), np.all)
some = reduction(define("any", reducer(np.logical_or)), np.any)


@functools.lru_cache(1024)
def _repeated_axes(broadcast: tuple[int, ...], shape: tuple[int, ...]) -> Axes:
    extra = len(broadcast) - len(shape)
    return tuple([i for i, n in enumerate(broadcast) if i < extra or n != shape[i - extra]])


def unbroadcast(g: Value, shape: tuple[int, ...]) -> Value:
    """Add up `g` over the axes along which an input of this shape was repeated."""
    axis = _repeated_axes(g.shape, shape)
    if not axis:
        return g
    if type(g) is np.ndarray:
        g = kernels.total(g, axis)
    else:
        g = total(g, axis=axis, keepdims=len(axis) > g.ndim - len(shape))
    return g if g.shape == shape else g.reshape(shape)
