"""Statistics, composed from sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arithmetic import square
from .base import Op, Value, define, implements
from .norms import norm, outwards
from .reductions import Axes, axes_of, count, mean, restore_axes, total
from .shape import as_array, as_floats, cast, permuted


def _deviations(x: Value, axis: Axes) -> Value:
    return x - mean(x, axis=axis, keepdims=True)


def _freedom(x: Value, axis: Axes, ddof: float) -> float:
    return max(count(x, axis) - ddof, 0)


def _var(x: Value, axis: Axes, keepdims: bool, ddof: float) -> Value:
    return total(square(_deviations(x, axis)), axis=axis, keepdims=keepdims) / _freedom(x, axis, ddof)


def _var_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool, ddof: float) -> Value:
    return 2 * restore_axes(g, x, axis) / _freedom(x, axis, ddof) * _deviations(x, axis)


def _std(x: Value, axis: Axes, keepdims: bool, ddof: float) -> Value:
    return norm(_deviations(x, axis), axis=axis, keepdims=keepdims) / math.sqrt(_freedom(x, axis, ddof))


def _std_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool, ddof: float) -> Value:
    g = restore_axes(g, x, axis) / _freedom(x, axis, ddof)
    return outwards(g, _deviations(x, axis), restore_axes(out, x, axis))


def _spread(op: Op, function: Callable[..., Any]) -> Op:
    """Give `op` the arguments of np.var."""

    @implements(function)
    def call(
        a: Value,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Value:
        if dtype is None and a.dtype == np.float16:  # whose sums of squares overflow
            return cast(
                call(a, axis, np.float32, ddof=ddof, keepdims=keepdims, correction=correction), a.dtype
            )
        a, lost = a if dtype is None else cast(a, dtype), float(ddof if correction is None else correction)
        return op(a, axis=axes_of(a, axis), keepdims=bool(keepdims), ddof=lost if lost % 1 else int(lost))

    return op


var = _spread(define("var", _var, _var_rule, composite=True, spelling="np.var"), np.var)
std = _spread(define("std", _std, _std_rule, composite=True, spelling="np.std"), np.std)


@implements(np.ptp)
def _ptp(a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.average)
def _average(a: Value, axis: Any = None, weights: Value = None, *, keepdims: bool = False) -> Value:
    a = as_array(a)
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    weights = as_array(weights)
    if weights.shape != a.shape:
        given = [] if axis is None else [int(i) % a.ndim for i in np.atleast_1d(axis)]
        if axis is None or weights.shape != tuple(a.shape[i] for i in given):
            raise ValueError(f"weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}")
        weights = permuted(weights, np.argsort(given).tolist())
        weights = weights.reshape([n if i in given else 1 for i, n in enumerate(a.shape)])
    return (as_floats(a) * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)
