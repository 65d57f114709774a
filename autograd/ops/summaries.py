"""Quantiles, covariances, counts, and sums that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Unsupported, Value, define, implements
from .indexing import ARRAY, index_into, scatter
from .reductions import axes_of, count
from .selection import one_axis
from .shape import as_array, as_floats, as_shape, cast, permuted, reshaped


def _partition_order(a: Value, kth: tuple[int, ...], axis: int) -> Value:
    """Where np.partition takes each entry from. np.argpartition may order the two sides otherwise."""
    ranks = np.partition(a, kth, axis).argsort(axis).argsort(axis)
    return np.take_along_axis(a.argsort(axis), ranks, axis)


partition_order = define("partition_order", _partition_order)


@implements(np.partition)
def _partition(a: Value, kth: Any, axis: int | None = -1) -> Value:
    a, axis = one_axis(a, axis)
    return np.take_along_axis(a, partition_order(a, kth=as_shape(kth), axis=axis), axis)


_PLACES: dict[str, Callable[[Value], Value]] = {
    "linear": lambda place: place,
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
    "midpoint": lambda place: (np.floor(place) + np.ceil(place)) / 2,
}


@implements(np.quantile)
def _quantile(
    a: Value, q: Value, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    if method not in _PLACES:
        raise Unsupported(f"method={method!r}")
    a, is_weak, q = as_array(a), type(q) in (int, float), as_floats(q)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("quantiles lie from 0 to 1, and percentiles from 0 to 100")
    axes = axes_of(a, axis)
    kept, n = [i for i in range(a.ndim) if i not in axes], count(a, axes)
    ordered = np.sort(reshaped(permuted(a, [*axes, *kept]), [n, *[a.shape[i] for i in kept]]), 0)
    place = _PLACES[method](q * (n - 1))
    below = np.clip(np.floor(place), 0, max(n - 2, 0)) if method == "linear" else np.floor(place)
    out = index_into(ordered, below := cast(below, np.intp))
    if method in ("linear", "midpoint"):
        out, above = as_floats(out), as_floats(index_into(ordered, np.minimum(below + 1, n - 1)))
        weight = reshaped(place - below, q.shape + (1,) * len(kept))
        weight = cast(weight, out.dtype) if is_weak else weight
        # An infinite neighbour that has no weight must not make a NaN.
        out = np.where(weight == 1, 0, out) * (1 - weight) + np.where(weight == 0, 0, above) * weight
    if a.dtype.kind == "f":
        out = np.where(np.isnan(ordered[-1]), ordered[-1], out)
    return (
        reshaped(out, [*q.shape, *[1 if i in axes else m for i, m in enumerate(a.shape)]])
        if keepdims
        else out
    )


@implements(np.percentile)
def _percentile(
    a: Value, q: Value, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    share = q / 100 if type(q) in (int, float) else as_array(q) / 100
    return _quantile(a, share, axis, method=method, keepdims=keepdims)


implements(np.median)(lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, keepdims=keepdims))


@implements(np.cov)
def _cov(
    m: Value,
    y: Value = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Value = None,
    aweights: Value = None,
) -> Value:
    parts = [cast(as_array(x), float) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("np.cov takes vectors or matrices")
    rows = [
        x.T if x.ndim == 2 and not rowvar and (x is parts[0] or len(x) != 1) else np.atleast_2d(x)
        for x in parts
    ]
    x, lost = np.concatenate(rows) if rows[1:] else rows[0], (not bias) if ddof is None else ddof
    weights = [as_floats(w) for w in (fweights, aweights) if w is not None]
    if any(w.shape != x.shape[1:] for w in weights):
        raise ValueError(f"np.cov takes a weight for each of the {x.shape[1]} observations")
    if not weights:
        x = x - x.mean(1, keepdims=True)
        return (x @ x.T / max(x.shape[1] - lost, 0)).squeeze()
    w = weights[0] * weights[1] if weights[1:] else weights[0]
    x = x - (x @ w / w.sum())[:, None]
    freedom = w.sum() - (lost if aweights is None else lost * (w * weights[-1]).sum() / w.sum())
    return (x * w @ x.T / freedom).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Value, y: Value = None, rowvar: bool = True) -> Value:
    c = _cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diagonal(c))
    return np.clip(c / spread[:, None] / spread, -1, 1)


@implements(np.bincount)
def _bincount(x: Value, weights: Value = None, minlength: int = 0) -> Value:
    x = as_array(x)
    length = len(
        np.bincount(np.asarray(x), minlength=minlength)
    )  # NumPy checks x; under jit it must be fixed
    weights = np.ones(x.shape, np.intp) if weights is None else cast(as_array(weights), float)
    if weights.shape != x.shape:
        raise ValueError(f"np.bincount takes a weight for each of x {x.shape}, not {weights.shape}")
    return scatter(weights, cast(x, np.intp), indices=((ARRAY,),), shape=(length,))


@implements(np.nansum)
def _nansum(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    return (np.where(np.isnan(a), 0, a) if a.dtype.kind == "f" else a).sum(axis, dtype, keepdims=keepdims)


@implements(np.nanmean)
def _nanmean(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    total = as_floats(_nansum(a, axis, dtype, keepdims=keepdims))
    return total / cast((~np.isnan(a)).sum(axis, keepdims=keepdims), total.dtype)
