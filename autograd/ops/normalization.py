"""The step that batch and layer normalisation share."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..fast.slabs import in_slabs
from .base import Value, define

Axes = tuple[int, ...]


def _mean(x: Value, axis: Axes, times: Value = None) -> Value:
    """The mean of `x`, or of `x * times`, with its axes kept."""
    factors = (x,) if times is None else (x, times)
    last = x.ndim - 1
    if last not in axis or any(type(a) is not np.ndarray or a.itemsize < 4 for a in factors):
        return (x if times is None else x * times).mean(axis, keepdims=True)
    # Dot products along the last axes are several times as fast, and need no array of the products.
    start = next(i for i in range(last, -1, -1) if i - 1 not in axis)
    rows = (*x.shape[:start], math.prod(x.shape[start:]))
    sums = np.vecdot(x.reshape(rows), np.ones(rows[-1], x.dtype) if times is None else times.reshape(rows))
    sums = sums.reshape(rows[:-1] + (1,) * (x.ndim - start))
    return sums.sum(axis, keepdims=True) / math.prod([x.shape[i] for i in axis])


def moments(x: Value, axis: Axes) -> tuple[Value, Value]:
    """The mean and the variance over these axes, which are kept."""
    mean = _mean(x, axis)
    centred = x - mean
    return mean, _mean(centred, axis, centred)


def _normalize(x: Value, axis: Axes, eps: float) -> Value:
    centred = x - _mean(x, axis)
    return centred / np.sqrt(_mean(centred, axis, centred) + eps)


def _normalize_rule(g: Value, xhat: Value, x: Value, axis: Axes, eps: float) -> Value:
    return (g - _mean(g, axis) - xhat * _mean(g, axis, xhat)) / np.sqrt(moments(x, axis)[1] + eps)


def _in_slabs(function: Callable[..., Value]) -> Callable[..., Value]:
    def run(*arrays: Value, axis: Axes | int, eps: float) -> Value:
        axis = normalize_axis_tuple(axis, arrays[0].ndim)
        free = [i for i, n in enumerate(arrays[0].shape) if i not in axis and n > 1]
        return (in_slabs(function, free[0]) if free else function)(*arrays, axis=axis, eps=eps)

    return run


# (x - mean) / sqrt(variance + eps), over the axes in `axis`.
normalize = define("normalize", _in_slabs(_normalize), _in_slabs(_normalize_rule), composite=True)
