"""The sum or the maximum of each window, channel by channel. See windows.py for the layout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..fast.slabs import by_example
from .base import NOTHING, Op, Value, define
from .windows import Sizes, output_size, taps


def _filled(x: Value, size: Sizes, fill: float, dtype: Any = None) -> Value:
    return np.full((*x.shape[:2], *size), fill, dtype or x.dtype)


def _pooled(ufunc: np.ufunc, start: float, x: Value, window: dict[str, Any]) -> Value:
    out = _filled(x, output_size(x.shape[2:], **window), start)
    for outputs, inputs in taps(x.shape[2:], **window):
        ufunc(out[outputs], x[inputs], out=out[outputs])
    return out


@by_example
def _sum_pool(x: Value, **window: Any) -> Value:
    return _pooled(np.add, 0, x, window)


@by_example
def _max_pool(x: Value, **window: Any) -> Value:
    return _pooled(np.maximum, -np.inf, x, window)


@by_example
def _sum_unpool(y: Value, size: Sizes, **window: Any) -> Value:
    out = _filled(y, size, 0)
    for outputs, inputs in taps(size, **window):
        out[inputs] += y[outputs]
    return out


@by_example
def _pool_argmax(x: Value, top: Value, **window: Any) -> Value:
    count = math.prod(window["kernel"])
    dtype = np.min_scalar_type(count).type
    to_end = np.zeros(top.shape, dtype)  # counted from the window's end, so that the first is the largest
    for place, (outputs, inputs) in enumerate(taps(x.shape[2:], **window)):
        reached = ~(x[inputs] < top[outputs])
        np.maximum(to_end[outputs], reached * dtype(count - place), out=to_end[outputs])
    return dtype(count) - to_end


def _only(keep: Value, x: Value) -> Value:
    """`np.where(keep, x, 0)`, without a branch for each entry. A product would turn infinity into NaN."""
    if x.itemsize > 8:
        return np.where(keep, x, 0)
    return (x.view(f"i{x.itemsize}") * keep).view(x.dtype)


@by_example
def _max_unpool(y: Value, places: Value, size: Sizes, **window: Any) -> Value:
    out = _filled(y, size, 0)
    for place, (outputs, inputs) in enumerate(taps(size, **window)):
        out[inputs] += _only(places == place, y)[outputs]
    return out


@by_example
def _pool_take(x: Value, places: Value, **window: Any) -> Value:
    out = np.zeros(places.shape, x.dtype)
    for place, (outputs, inputs) in enumerate(taps(x.shape[2:], **window)):
        np.copyto(out[outputs], x[inputs], where=places[outputs] == place)
    return out


sum_pool: Op = define(
    "sum_pool",
    _sum_pool,
    lambda g, out, x, **window: sum_unpool(g, size=x.shape[2:], **window),
    saves=NOTHING,
)
# Adds each entry of `y` to all of its window, in an image of this `size`.
sum_unpool: Op = define(
    "sum_unpool", _sum_unpool, lambda g, out, y, size, **window: sum_pool(g, **window), saves=NOTHING
)
max_pool: Op = define(
    "max_pool",
    _max_pool,
    lambda g, out, x, **window: max_unpool(g, pool_argmax(x, out, **window), size=x.shape[2:], **window),
)
# The place of the maximum `top` within each window, counted row by row. Of equal ones it is the first.
pool_argmax: Op = define("pool_argmax", _pool_argmax)
# Adds each entry of `y` to that one place in its window.
max_unpool: Op = define(
    "max_unpool",
    _max_unpool,
    lambda g, out, y, places, size, **window: pool_take(g, places, **window),
    saves=slice(2, None),
)
# Reads that one place of each window.
pool_take: Op = define(
    "pool_take",
    _pool_take,
    lambda g, out, x, places, **window: max_unpool(g, places, size=x.shape[2:], **window),
    saves=slice(2, None),
)
