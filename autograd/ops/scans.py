"""Running sums and products, and the product itself. No rule divides by an entry, so zeros are fine."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .arithmetic import constant
from .base import Op, Value, define, implements
from .indexing import getitem
from .reductions import Axes, axes_of, count, reducer, restore_axes
from .selection import one_axis
from .shape import along, as_array, broadcast_to, cast, concatenate, permuted, reshaped


def _reverse(x: Value, axis: int) -> Value:
    return x[along(axis, slice(None, None, -1))]


def _delay(x: Value, first: int, axis: int) -> Value:
    """`x` moved one place on, behind `first`."""
    head = np.full((*x.shape[:axis], min(x.shape[axis], 1), *x.shape[axis + 1 :]), first, x.dtype)
    return concatenate(head, x[along(axis, slice(-1))], axis=axis)


def _recurrence(a: Value, b: Value, axis: int) -> Value:
    """y[i] = a[i] * y[i - 1] + b[i]. Merging neighbours halves it, so the work is linear and vectorised."""
    if axis:
        return _recurrence(a.swapaxes(0, axis), b.swapaxes(0, axis), 0).swapaxes(0, axis)
    y = b.astype(np.result_type(a, b))
    if len(y) > 1:
        y[1::2] = _recurrence(a[1::2] * a[:-1:2], a[1::2] * b[:-1:2] + b[1::2], 0)
        y[2::2] += a[2::2] * y[1:-1:2]
    return y


def _carried_back(g: Value, a: Value, axis: int) -> Value:
    """s[i] = g[i] + a[i + 1] * s[i + 1]: the whole gradient of each term of a recurrence."""
    return _reverse(recurrence(_delay(_reverse(a, axis), 0, axis), _reverse(g, axis), axis=axis), axis)


recurrence = define(
    "recurrence",
    _recurrence,
    lambda g, y, a, b, axis: _carried_back(g, a, axis) * _delay(y, 0, axis),
    lambda g, y, a, b, axis: _carried_back(g, a, axis),
)
cumsum: Op = define(
    "cumsum",
    lambda x, axis: x.cumsum(axis),
    lambda g, out, x, axis: _reverse(cumsum(_reverse(g, axis), axis=axis), axis),
    kind="sum",
)
cumprod = define(
    "cumprod",
    lambda x, axis: x.cumprod(axis),
    lambda g, out, x, axis: _carried_back(g, x, axis) * _delay(out, 1, axis),
)


def _product_before(x: Value, axis: int) -> Value:
    return cumprod(_delay(x, 1, axis), axis=axis)


def _others(x: Value, product: Value, axis: int) -> Value:
    """For each entry, the product of the others."""
    size = np.abs(product)
    if ((size >= np.finfo(x.dtype).tiny) & (size < np.inf)).all():
        return product / x
    return _product_before(x, axis) * _reverse(_product_before(_reverse(x, axis), axis), axis)


def _others_rule(g: Value, out: Value, x: Value, product: Value, axis: int) -> Value:
    def from_before(g: Value, x: Value) -> Value:
        slope = recurrence(x, g * _product_before(x, axis), axis=axis)
        return _delay(slope, 0, axis) * _reverse(_product_before(_reverse(x, axis), axis), axis)

    return from_before(g, x) + _reverse(from_before(_reverse(g, axis), _reverse(x, axis)), axis)


def _prod_rule(g: Value, out: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    return restore_axes(g, x, axis) * others(x, constant(restore_axes(out, x, axis)), axis=axis[0])


others = define("product_of_others", _others, _others_rule)
prod = define("prod", reducer(np.multiply), _prod_rule)


@implements(np.prod)
def _prod(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    if dtype is not None:
        return cast(_prod(cast(a, dtype), axis, keepdims=keepdims), dtype)
    axes = axes_of(a, axis)
    if len(axes) == 1:
        return prod(a, axis=axes, keepdims=bool(keepdims))
    kept = [i for i in range(a.ndim) if i not in axes]  # the operation takes one axis, so merge them
    merged = reshaped(permuted(a, [*kept, *axes]), [*[a.shape[i] for i in kept], count(a, axes)])
    out = prod(merged, axis=(len(kept),), keepdims=False)
    return reshaped(out, [1 if i in axes else n for i, n in enumerate(a.shape)]) if keepdims else out


def _running(op: Op, function: Any) -> None:
    @implements(function)
    def call(a: Value, axis: int | None = None, dtype: Any = None) -> Value:
        if dtype is not None:
            return cast(call(cast(a, dtype), axis), dtype)
        a, axis = one_axis(a, axis)
        return op(a, axis=axis)


_running(cumsum, np.cumsum)
_running(cumprod, np.cumprod)


@implements(np.diff)
def _diff(a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None) -> Value:
    a = as_array(a)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative: n={n}")
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(part) for part in (prepend, a, append) if part is not None]
        a = concatenate(*[part if part.ndim else broadcast_to(part, shape=edge) for part in parts], axis=axis)
    for _ in range(n):
        later, earlier = [getitem(a, index=along(axis, part)) for part in (slice(1, None), slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a
