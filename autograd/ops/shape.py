"""Operations that move entries about, or change only their type."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .base import Recorder, Value, define, implements


def _split_back(g: Value, out: Value, *parts: Value, axis: int) -> list[Value]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(*span),)] for span in itertools.pairwise(edges)]


def _cast(x: Value, dtype: np.dtype[Any]) -> Value:
    return np.asarray(x, dtype)[()]


reshape = define(
    "reshape", lambda x, shape: x.reshape(shape)[()], lambda g, out, x, shape: g.reshape(x.shape), kind="move"
)
transpose = define(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]),
    symbol="T",
    kind="move",
)
broadcast_to = define(
    "broadcast_to",
    lambda x, shape: np.broadcast_to(x, shape)[()],
    lambda g, out, x, shape: g,
    kind="move",
)
concatenate = define(
    "concatenate", lambda *parts, axis: np.concatenate(parts, axis), joint=_split_back, kind="move"
)
astype = define("astype", _cast, lambda g, out, x, dtype: g, kind="elementwise")
truncate = define("truncate", _cast, symbol="astype", kind="elementwise")  # to integers or booleans


def as_array(x: Any) -> Value:
    """`x` with a shape and a dtype, if it is a number or a list."""
    return x if isinstance(x, Recorder) else np.asarray(x)


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)


@implements(np.reshape)
def _reshape(a: Value, shape: Any) -> Value:
    return reshape(a, shape=as_shape(shape))


@implements(np.transpose)
def _transpose(a: Value, axes: Sequence[int] | None = None) -> Value:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    return transpose(a, axes=tuple(order))


@implements(np.swapaxes)
def _swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return transpose(a, axes=tuple(axes))


@implements(np.broadcast_to)
def _broadcast_to(array: Value, shape: Any) -> Value:
    return broadcast_to(array, shape=as_shape(shape))


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Value], axis: int | None = 0) -> Value:
    parts = [as_array(part) for part in arrays]
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    return concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@implements(np.astype)
def cast(x: Value, dtype: Any) -> Value:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(f"cannot convert to {dtype}: only real numbers are supported")
    return (astype if dtype.kind == "f" else truncate)(x, dtype=dtype)


implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
