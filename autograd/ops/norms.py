"""Euclidean lengths. At 0 their gradient is 0, and their second derivatives do not exist."""

import numpy as np

from .base import Op, Value, define, elementwise
from .reductions import Axes, restore_axes


def _direction(g: Value, x: Value, length: Value) -> Value:
    return g * (x / (length + (length == 0)))


def _turning(u: Value, out: Value, g: Value, x: Value, length: Value) -> Value:
    # At 0 the direction jumps and has no slope, unless x stays put, as in a point's distance to itself.
    return np.where((length == 0) & (u != 0), np.nan, _direction(u, g, length))


outwards: Op = define(  # g * x / length
    "outwards",
    _direction,
    lambda u, out, g, x, length: outwards(u, x, length),
    _turning,
    lambda u, out, g, x, length: -_direction(u, out, length),
    kind="elementwise",
    composite=True,
)


def _norm(x: Value, axis: Axes, keepdims: bool) -> Value:
    return np.sqrt(np.square(x).sum(axis, keepdims=keepdims))


norm = define(
    "norm",
    _norm,
    lambda g, out, x, axis, keepdims: outwards(restore_axes(g, x, axis), x, restore_axes(out, x, axis)),
    composite=True,
)
hypot = elementwise(
    np.hypot, lambda g, out, x, y: outwards(g, x, out), lambda g, out, x, y: outwards(g, y, out)
)
