"""Interpolation, quadrature, differences, polynomials and convolution."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .base import INPUTS, Op, Unsupported, Value, define, implements
from .indexing import index_into
from .shape import along, as_array, as_floats, cast

interval = define("searchsorted", np.searchsorted, spelling="np.searchsorted")


def _doubles(x: Value) -> Value:
    x = as_array(x)
    return x if x.dtype == float else cast(x, float)


@implements(np.interp)
def _interp(
    x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None, period: Value = None
) -> Value:
    x, xp, fp = _doubles(x), _doubles(xp), _doubles(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"np.interp takes vectors xp and fp of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        x, xp, left, right = x % (period := abs(period)), xp % period, None, None
        xp, fp = index_into(xp, order := np.argsort(xp)), index_into(fp, order)
        xp, fp = (
            np.concatenate([xp[-1:] - period, xp, xp[:1] + period]),
            np.concatenate([fp[-1:], fp, fp[:1]]),
        )
    i = np.clip(interval(xp, x, side="right") - 1, 0, max(xp.size - 2, 0))
    (x0, x1), (f0, f1) = [[index_into(p, k) for k in (i, i + (xp.size > 1))] for p in (xp, fp)]
    # Outside, x may be infinite; and the last two points may coincide.
    offset, width = np.where((x < xp[0]) | (x > xp[-1]), x0, x) - x0, x1 - x0
    inside = np.where(width == 0, f1, f0) + (f1 - f0) / np.where(width == 0, np.inf, width) * offset
    above = np.where(x > xp[-1], fp[-1] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, above)


slide: Op = define(  # np.correlate in its "valid" mode, of an `a` that is no shorter than `v`
    "correlate",
    np.correlate,
    lambda g, out, a, v: np.convolve(g, v),
    lambda g, out, a, v: slide(a, g),
    spelling="np.correlate",
    saves=INPUTS,
)


def _vectors(name: str, *arrays: Value) -> list[Value]:
    vectors = [np.atleast_1d(as_array(x)) for x in arrays]
    if any(x.ndim != 1 or not x.size for x in vectors):
        raise ValueError(f"np.{name} takes vectors that are not empty, not {[x.shape for x in vectors]}")
    return vectors


@implements(np.correlate)
def _correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    a, v = _vectors("correlate", a, v)
    if v.size > a.size:
        return _correlate(v, a, mode)[::-1]
    widths = {"valid": (0, 0), "same": (v.size // 2, (v.size - 1) // 2), "full": (v.size - 1, v.size - 1)}
    if mode not in widths:
        raise ValueError(f"mode is 'full', 'same' or 'valid', not {mode!r}")
    return slide(np.pad(a, widths[mode]) if any(widths[mode]) else a, v)


@implements(np.convolve)
def _convolve(a: Value, v: Value, mode: str = "full") -> Value:
    a, v = sorted(_vectors("convolve", a, v), key=len, reverse=True)
    return _correlate(a, v[::-1], mode)


def _on_axis(v: Value, axis: int, ndim: int) -> Value:
    return v.reshape((-1,) + (1,) * (ndim - 1 - axis)) if v.ndim == 1 and axis < ndim - 1 else v


@implements(np.trapezoid)
def _trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Value:
    y = as_array(y)
    i = normalize_axis_index(axis, y.ndim)
    if x is not None:
        dx = _on_axis(np.diff(x := as_array(x), axis=axis if x.ndim > 1 else 0), i, y.ndim)
    return (dx * (y[along(i, slice(1, None))] + y[along(i, slice(-1))]) / 2.0).sum(axis)


def _slopes(f: Value, spacing: Value, axis: int, edge_order: int) -> Value:
    """At each point, the slope of the parabola through its neighbours; at the ends, of a line or that."""
    if f.shape[axis] <= edge_order:
        raise ValueError(f"np.gradient needs {edge_order + 1} points along axis {axis}, not {f.shape[axis]}")
    if np.ndim(spacing) and np.shape(spacing) != (f.shape[axis],):
        raise ValueError(
            f"np.gradient takes a spacing, or {f.shape[axis]} coordinates, not {np.shape(spacing)}"
        )
    first, last, before, after = [along(axis, slice(*ends)) for ends in ((1,), (-1, None), (-1,), (1, None))]
    steps = np.diff(as_floats(spacing)) if np.ndim(spacing) else spacing + np.zeros(f.shape[axis] - 1)
    steps = steps.reshape([-1 if i == axis else 1 for i in range(f.ndim)])
    chords = np.diff(f, axis=axis) / steps
    bends = (chords[after] - chords[before]) / (steps[after] + steps[before])
    ends = [chords[first], chords[last]]
    if edge_order == 2:
        ends = [ends[0] - bends[first] * steps[first], ends[1] + bends[last] * steps[last]]
    if np.ndim(spacing):
        middle = chords[before] + bends * steps[before]
    else:  # the point itself has no weight, so it may be missing
        middle = (f[after][after] - f[before][before]) / (2 * spacing)
    return np.concatenate([ends[0], middle, ends[1]], axis).astype(f.dtype)


@implements(np.gradient)
def _gradient(f: Value, *varargs: Value, axis: Any = None, edge_order: int = 1) -> Value:
    f = as_floats(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs or (1.0,)
    spacings = spacings * len(axes) if len(spacings) == 1 and not np.ndim(spacings[0]) else spacings
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("np.gradient takes one spacing or one for each axis, and an edge_order of 1 or 2")
    found = tuple([_slopes(f, spacing, i, edge_order) for spacing, i in zip(spacings, axes)])
    return found[0] if len(found) == 1 else found


@implements(np.polyval)
def _polyval(p: Value, x: Value) -> Value:
    x = as_array(x)
    y = np.zeros(x.shape, x.dtype)
    for coefficient in as_array(p) if not isinstance(p, list | tuple) else map(as_array, p):
        y = y * x + coefficient
    return y


@implements(np.linspace)
def _linspace(
    start: Value,
    stop: Value,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Value:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise Unsupported(f"dtype={np.dtype(dtype)}")
    start, stop = [x if type(x) in (int, float) else as_floats(x) for x in (start, stop)]
    span, parts = stop - start, operator.index(num) - bool(endpoint)
    places = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape((-1,) + (1,) * span.ndim)
    y = start + places * span
    y = np.where(places == 1, stop, y) if endpoint else y  # exactly
    y = np.moveaxis(y, 0, axis) if axis else y
    y = y if dtype is None else cast(y, dtype)
    return (y, span / parts if parts > 0 else math.nan) if retstep else y


_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(12))]


@implements(np.sinc)
def _sinc(x: Value) -> Value:
    y = math.pi * as_floats(x)
    near = abs(y) < 1  # where the quotient's derivatives would cancel, or be 0 / 0
    square, far, series = np.where(near, y, 0) ** 2, np.where(near, 1, y), 0.0
    for coefficient in _SINC_SERIES:
        series = series * square + coefficient
    return np.where(near, series, np.sin(far) / far)
