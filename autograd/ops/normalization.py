"""The step that batch and layer normalisation share."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..fast.kernels import total
from .base import Value, define

Axes = tuple[int, ...]


@functools.lru_cache(maxsize=256)
def _rows(shape: Axes, axis: Axes) -> tuple[Axes, Axes, int]:
    """`shape` with the last of its axes joined, as far as they are in `axis`; a mean's shape; its count."""
    start = max([i + 1 for i in range(len(shape)) if i not in axis], default=0)
    kept = tuple([1 if i in axis else n for i, n in enumerate(shape)])
    return (*shape[:start], math.prod(shape[start:])), kept, math.prod([shape[i] for i in axis])


def _mean(x: Value, axis: Axes, times: Value = None) -> Value:
    """The mean of `x`, or of `x * times`, with its axes kept."""
    if type(x) is not np.ndarray or x.itemsize < 4 or not (times is None or type(times) is np.ndarray):
        return (x if times is None else x * times).mean(axis, keepdims=True)
    # Dot products along the last axes are several times as fast, and need no array of the products.
    rows, kept, count = _rows(x.shape, axis)
    if rows[-1] > 1:
        x = np.vecdot(x.reshape(rows), np.ones(rows[-1], x.dtype) if times is None else times.reshape(rows))
        axis = tuple([i for i in axis if i < x.ndim])
    elif times is not None:
        x = x * times
    return (total(x, axis) if axis else x).reshape(kept) / count


def moments(x: Value, axis: Axes) -> tuple[Value, Value]:
    """The mean and the variance over these axes, which are kept."""
    mean = _mean(x, axis)
    centred = x - mean
    return mean, _mean(centred, axis, centred)


def _normalize(x: Value, axis: Axes | int, eps: float) -> Value:
    axis = normalize_axis_tuple(axis, x.ndim)
    centred = x - _mean(x, axis)
    return centred / np.sqrt(_mean(centred, axis, centred) + eps)


def _normalize_rule(g: Value, xhat: Value, x: Value, axis: Axes, eps: float) -> Value:
    return (g - _mean(g, axis) - xhat * _mean(g, axis, xhat)) / np.sqrt(moments(x, axis)[1] + eps)


# (x - mean) / sqrt(variance + eps), over the axes in `axis`.
normalize = define("normalize", _normalize, _normalize_rule, composite=True)
