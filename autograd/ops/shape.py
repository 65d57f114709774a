"""Operations that move entries about, or change only their type."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .base import NOTHING, Recorder, Unsupported, Value, define, implements
from .indexing import getitem


def _split_back(g: Value, out: Value, *parts: Value, axis: int) -> list[Value]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [getitem(g, index=along(axis, slice(*span))) for span in itertools.pairwise(edges)]


def _cast(x: Value, dtype: np.dtype[Any]) -> Value:
    return np.asarray(x, dtype)[()]


def _repeated(x: Value, shape: tuple[int, ...]) -> Value:
    if type(x) is np.ndarray and x.ndim == len(shape) > 0 and x.flags.c_contiguous:
        strides = [step if n == m else 0 for step, n, m in zip(x.strides, x.shape, shape) if n in (1, m)]
        if len(strides) == len(shape):  # every sum's gradient: this takes half the time
            return np.ndarray(shape, x.dtype, x, 0, strides)
    return np.broadcast_to(x, shape)[()]


reshape = define(
    "reshape",
    lambda x, shape: x.reshape(shape)[()],
    lambda g, out, x, shape: g.reshape(x.shape),
    kind="move",
    saves=NOTHING,
)
transpose = define(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]),
    symbol="T",
    saves=NOTHING,
    kind="move",
)
broadcast_to = define("broadcast_to", _repeated, lambda g, out, x, shape: g, kind="move")
concatenate = define(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    joint=_split_back,
    kind="move",
    saves=NOTHING,
)
astype = define("astype", _cast, lambda g, out, x, dtype: g, kind="elementwise", saves=NOTHING)
truncate = define("truncate", _cast, symbol="astype", kind="elementwise")  # to integers or booleans
full_like = define("full_like", lambda x, fill, shape, dtype: np.full(shape, fill, dtype)[()])


def as_array(x: Any) -> Value:
    """`x` with a shape and a dtype, if it is a number or a list."""
    if type(x) is np.ndarray or isinstance(x, Recorder):
        return x
    refuse_other_class(x)
    return np.asarray(x)


def refuse_other_class(x: object) -> None:
    """Refuse an array with arithmetic of its own: as a plain array it would give another result."""
    if isinstance(x, np.ndarray) and (cls := type(x)) is not np.ndarray:
        own = cls.__mul__ is not np.ndarray.__mul__ or cls.__array_ufunc__ is not np.ndarray.__array_ufunc__
        if own and not hasattr(x, "filled"):
            raise TypeError(
                f"a {cls.__name__} has arithmetic of its own, as np.matrix has for *, "
                "which Tensors do not follow: convert it with np.asarray(M), or use sparse.toarray()"
            )
        if own and np.ma.is_masked(x):
            raise TypeError("a masked array would lose its mask: write array.filled(value)")


def as_floats(x: Value) -> Value:
    x = x if type(x) is np.ndarray else as_array(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def as_shape(shape: Any) -> tuple[int, ...]:
    several = type(shape) is tuple or (type(shape) is not int and np.iterable(shape))
    return tuple(map(operator.index, shape)) if several else (operator.index(shape),)


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    """For composed functions: a reshape that is left out of the graph if it changes nothing."""
    shape = tuple(shape)
    return x if x.shape == shape else reshape(x, shape=shape)


def permuted(x: Value, axes: Sequence[int]) -> Value:
    """Likewise a transpose."""
    return x if list(axes) == sorted(axes) else transpose(x, axes=tuple(axes))


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    return (slice(None),) * axis + (part,)


@implements(np.reshape, view=True)
def _reshape(a: Value, shape: Any, order: str = "C") -> Value:
    if order == "F":
        return reshape(a.T, shape=as_shape(shape)[::-1]).T
    if order != "C":  # the others depend on the layout in memory
        raise Unsupported(f"order={order!r}")
    return reshape(a, shape=as_shape(shape))


@implements(np.ravel, view=True)
def _ravel(a: Value, order: str = "C") -> Value:
    out = _reshape(a, a.size, order)
    return out if (a.T if order == "F" else a)._is_contiguous() else out._unshared(())  # as NumPy's copies


@implements(np.squeeze, view=True)
def _squeeze(a: Value, axis: Any = None) -> Value:
    gone = (
        [i for i, n in enumerate(a.shape) if n == 1] if axis is None else normalize_axis_tuple(axis, a.ndim)
    )
    if any(a.shape[i] != 1 for i in gone):
        raise ValueError(f"cannot squeeze axis {axis} out of shape {a.shape}: its size is not 1")
    return reshape(a, shape=tuple([n for i, n in enumerate(a.shape) if i not in gone]))


@implements(np.expand_dims, view=True)
def _expand_dims(a: Value, axis: Any) -> Value:
    new, shape = as_shape(axis), list(a.shape)
    for i in sorted(normalize_axis_tuple(new, a.ndim + len(new))):
        shape.insert(i, 1)
    return reshape(a, shape=tuple(shape))


@implements(np.moveaxis, view=True)
def _moveaxis(a: Value, source: Any, destination: Any) -> Value:
    source, destination = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    if len(source) != len(destination):
        raise ValueError("np.moveaxis needs as many destinations as sources")
    axes = [i for i in range(a.ndim) if i not in source]
    for place, i in sorted(zip(destination, source)):
        axes.insert(place, i)
    return transpose(a, axes=tuple(axes))


@implements(np.transpose, view=True)
def _transpose(a: Value, axes: Sequence[int] | None = None) -> Value:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(as_shape(axes), a.ndim)
    return transpose(a, axes=tuple(order))


@implements(np.swapaxes, view=True)
def _swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return transpose(a, axes=tuple(axes))


@implements(np.broadcast_to, view=True)
def _broadcast_to(array: Value, shape: Any) -> Value:
    return broadcast_to(array, shape=as_shape(shape))


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Value], axis: int | None = 0, *, dtype: Any = None) -> Value:
    parts = [as_array(part) if dtype is None else cast(part, dtype) for part in arrays]
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    if not parts[0].ndim:
        raise ValueError("scalars have no axis to be concatenated along: write np.stack")
    return concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


def cast(x: Value, dtype: Any) -> Value:
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(f"cannot convert to {dtype}: only real numbers are supported")
    return (astype if dtype.kind == "f" else truncate)(x, dtype=dtype)


implements(np.copy, np.conjugate)(lambda a, order="K": a.copy(order))
implements(np.real, view=True)(lambda val: val)
implements(np.astype, view=True)(lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy))
implements(np.matrix_transpose, np.linalg.matrix_transpose, view=True)(lambda x: x.mT)
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
