"""New arrays of the kind of another, to be written to: `np.zeros_like(t)` and `np.zeros(n, like=t)`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .base import LIKE, Recorder, Value, implements
from .shape import as_array, as_shape, cast, full_like


def _like(a: Value, fill_value: Value, dtype: Any = None, *, shape: Any = None) -> Value:
    shape, dtype = (
        a.shape if shape is None else as_shape(shape),
        np.dtype(a.dtype if dtype is None else dtype),
    )
    if isinstance(fill_value, Recorder) or np.ndim(fill_value):
        return cast(fill_value, dtype) + _like(a, 0, dtype, shape=shape)
    return full_like(a, fill=fill_value, shape=shape, dtype=dtype)


@implements(np.full_like)
def _full_like(a: Value, fill_value: Value, dtype: Any = None, *, shape: Any = None) -> Value:
    return _like(a, fill_value, dtype, shape=shape)._ordered_as(a)


implements(np.zeros_like, np.empty_like)(
    lambda a, dtype=None, *, shape=None: _full_like(a, 0, dtype, shape=shape)
)
implements(np.ones_like)(lambda a, dtype=None, *, shape=None: _full_like(a, 1, dtype, shape=shape))


def stacked(data: Any) -> Value:
    """Nested lists as one array, or as one operand if there is any among them."""
    if not isinstance(data, list | tuple):
        return data
    items = [stacked(item) for item in data]
    return np.stack(items) if any(isinstance(item, Recorder) for item in items) else np.asarray(items)


def _full(like: Value, shape: Any, fill_value: Value, dtype: Any = None, order: str = "C") -> Value:
    if dtype is None:
        dtype = as_array(fill_value).dtype
    shape = as_shape(shape)
    if order == "F":
        return _like(like, 0, dtype, shape=shape[::-1]).T + cast(fill_value, dtype)
    return _like(like, fill_value, dtype, shape=shape)


def _filled_with(value: int) -> Callable[..., Value]:
    return lambda like, shape, dtype=None, order="C": _full(like, shape, value, dtype or float, order)


def _array(like: Value, object: Any, dtype: Any = None) -> Value:
    data = stacked(object)
    return _full(like, np.shape(data), data, dtype)


def _asarray(like: Value, a: Any, dtype: Any = None) -> Value:
    is_ours: bool = isinstance(a, Recorder)
    return a.astype(dtype or a.dtype, copy=False) if is_ours else _array(like, a, dtype)


def _made_by(function: Callable[..., Value], like: Value, *args: Any, **kwargs: Any) -> Value:
    return _array(like, function(*args, **kwargs))


LIKE.update({np.zeros: _filled_with(0), np.empty: _filled_with(0), np.ones: _filled_with(1)})
LIKE.update({np.full: _full, np.array: _array, np.asarray: _asarray})
LIKE.update({f: functools.partial(_made_by, f) for f in (np.arange, np.eye, np.identity, np.tri)})
