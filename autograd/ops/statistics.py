"""Statistics, composed from sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arithmetic import square
from .base import Value, implements
from .norms import norm
from .reductions import Axes, axes_of, count, mean, total
from .shape import as_array, as_floats, cast, permuted


def _spread(measure: Callable[[Value, Axes, bool, float], Value]) -> Callable[..., Value]:
    """Give `measure(deviations, axes, keepdims, degrees of freedom)` the arguments of np.var."""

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
        a, axes = a if dtype is None else cast(a, dtype), axes_of(a, axis)
        freedom = max(count(a, axes) - float(ddof if correction is None else correction), 0)
        return measure(a - mean(a, axis=axes, keepdims=True), axes, bool(keepdims), freedom)

    return call


implements(np.var)(_spread(lambda d, axes, keep, n: total(square(d), axis=axes, keepdims=keep) / n))
implements(np.std)(_spread(lambda d, axes, keep, n: norm(d, axis=axes, keepdims=keep) / math.sqrt(n)))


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
