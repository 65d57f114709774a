"""Joining, splitting and repeating arrays, composed from reshaping, indexing and concatenation."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..tree import leaves
from .base import NOTHING, Op, Recorder, Unsupported, Value, define, implements
from .indexing import getitem, scatter
from .reductions import axes_of
from .selection import one_axis
from .shape import along, as_array, as_shape, broadcast_to, cast, concatenate, reshape, reshaped


def _at_least(ndim: int, a: Value) -> Value:
    a = as_array(a)
    if ndim == 3 and a.ndim in (1, 2):
        return reshaped(a, (1,) * (2 - a.ndim) + a.shape + (1,))
    return reshaped(a, (1,) * (ndim - a.ndim) + a.shape)


def _each_at_least(ndim: int) -> Callable[..., Any]:
    return lambda a, *more: tuple([_at_least(ndim, x) for x in (a, *more)]) if more else _at_least(ndim, a)


implements(np.atleast_1d, view=True)(_each_at_least(1))
implements(np.atleast_2d, view=True)(_each_at_least(2))
implements(np.atleast_3d, view=True)(_each_at_least(3))


@implements(np.stack)
def _stack(arrays: Sequence[Value], axis: int = 0, *, dtype: Any = None) -> Value:
    parts = [as_array(part) if dtype is None else cast(part, dtype) for part in arrays]
    shape = parts[0].shape
    for i, part in enumerate(parts):
        if part.shape != shape:
            raise ValueError(f"cannot stack item 0 {shape} and item {i} {part.shape}: their shapes differ")
    axis = normalize_axis_index(axis, len(shape) + 1)
    if not axis and shape:  # two steps, however many parts there are
        return reshape(concatenate(*parts, axis=0), shape=(len(parts), *shape))
    shape = (*shape[:axis], 1, *shape[axis:])
    return concatenate(*[reshape(part, shape=shape) for part in parts], axis=axis)


@implements(np.hstack)
def _hstack(tup: Sequence[Value], *, dtype: Any = None) -> Value:
    parts = [_at_least(1, part) for part in tup]
    return np.concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@implements(np.column_stack)
def _column_stack(tup: Sequence[Value]) -> Value:
    return concatenate(*[a if a.ndim > 1 else reshaped(a, (a.size, 1)) for a in map(as_array, tup)], axis=1)


implements(np.vstack)(lambda tup, *, dtype=None: np.concatenate([_at_least(2, a) for a in tup], dtype=dtype))
implements(np.dstack)(lambda tup: concatenate(*[_at_least(3, a) for a in tup], axis=2))
implements(np.append)(lambda arr, values, axis=None: np.concatenate([arr, values], axis))


@implements(np.array_split, view=True)
def _array_split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        edges = [0, *as_shape(indices_or_sections), ary.shape[axis]]
    elif (sections := int(indices_or_sections)) > 0:
        each, extra = divmod(ary.shape[axis], sections)
        edges = [i * each + min(i, extra) for i in range(sections + 1)]
    else:
        raise ValueError(f"cannot split into {sections} sections")
    return [getitem(ary, index=along(axis, slice(*span))) for span in itertools.pairwise(edges)]


@implements(np.split, view=True)
def _split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    parts = _array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and ary.shape[axis] % len(parts):
        raise ValueError(
            f"cannot split {ary.shape[axis]} entries into {len(parts)} equal sections: write np.array_split"
        )
    return parts


implements(np.hsplit, view=True)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(ary.ndim - 1, 1))
)
implements(np.vsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections))
implements(np.dsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2))
implements(np.unstack, view=True)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.broadcast_arrays, view=True)
def _broadcast_arrays(*args: Value) -> tuple[Value, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple([a if a.shape == shape else broadcast_to(a, shape=shape) for a in map(as_array, args)])


@implements(np.flip, view=True)
def _flip(m: Value, axis: Any = None) -> Value:
    axes = axes_of(m, axis)
    return getitem(m, index=tuple([slice(None, None, -1 if i in axes else None) for i in range(m.ndim)]))


implements(np.flipud, view=True)(lambda m: _flip(m, 0))
implements(np.fliplr, view=True)(lambda m: _flip(m, 1))


@implements(np.rot90, view=True)
def _rot90(m: Value, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    i, j = normalize_axis_tuple(axes, m.ndim)
    turned = _flip(m, [(), j, (i, j), i][k % 4])
    return turned.swapaxes(i, j) if k % 2 else turned


@implements(np.rollaxis, view=True)
def _rollaxis(a: Value, axis: int, start: int = 0) -> Value:
    axis, start = normalize_axis_index(axis, a.ndim), start + a.ndim if start < 0 else start
    return np.moveaxis(a, axis, start - (axis < start))


@implements(np.block)
def _block(arrays: Any) -> Value:
    def depth_of(item: Any) -> int:
        if isinstance(item, tuple):
            raise TypeError("np.block takes nested lists, not tuples")
        depths = {depth_of(x) for x in item} if isinstance(item, list) else {-1}
        if len(depths) != 1:
            raise ValueError("np.block takes lists that are not empty, and are nested to one depth")
        return depths.pop() + 1

    def joined(item: Any, depth: int) -> Value:
        if depth:
            return np.concatenate([joined(x, depth - 1) for x in item], -depth)
        item = as_array(item)
        return reshaped(item, (1,) * (ndim - item.ndim) + item.shape)

    ndim = max(depth := depth_of(arrays), *map(np.ndim, leaves(arrays)))
    return joined(arrays, depth)


@implements(np.meshgrid)
def _meshgrid(*xi: Value, sparse: bool = False, indexing: str = "xy", copy: bool = True) -> tuple[Value, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    if not copy:
        raise Unsupported("copy=False")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and xi[1:] else range(len(xi))
    grids = [as_array(x).reshape([-1 if k == i else 1 for k in range(len(xi))]) for x, i in zip(xi, axes)]
    return tuple([grid.copy() for grid in (grids if sparse else _broadcast_arrays(*grids))])


def _overlap_add(g: Value, out: Value, x: Value, window_shape: int, axis: int) -> Value:
    starts = x.shape[axis] - window_shape + 1
    if starts < window_shape:  # the two axes are alike, so take the fewer pieces
        g, starts, window_shape = g.swapaxes(axis, -1), window_shape, starts
    places = tuple([along(axis, slice(k, k + starts)) for k in range(window_shape)])
    return scatter(*[g[..., k] for k in range(window_shape)], indices=places, shape=x.shape)


windows = define(
    "sliding_window_view",
    sliding_window_view,
    _overlap_add,
    kind="move",
    spelling="np.lib.stride_tricks.sliding_window_view",
    saves=NOTHING,
)


@implements(sliding_window_view, view=True)
def _windows(x: Value, window_shape: Any, axis: Any = None) -> Value:
    sizes = as_shape(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if len(sizes) != len(axes):
        raise ValueError(f"a window of shape {sizes} needs as many axes, not {len(axes)}: pass axis=")
    for size, i in zip(sizes, axes):
        x = windows(x, window_shape=size, axis=i)
    return x


def _rolled(a: Value, shift: int, axis: int) -> Value:
    cut = -shift % (a.shape[axis] or 1)
    return np.concatenate([a[along(axis, slice(cut, None))], a[along(axis, slice(cut))]], axis)


roll: Op = define(
    "roll",
    _rolled,
    lambda g, out, a, shift, axis: roll(g, shift=-shift, axis=axis),
    kind="move",
    composite=True,
    spelling="np.roll",
    saves=NOTHING,
)


@implements(np.roll)
def _roll(a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return reshaped(_roll(reshaped(a, (a.size,)), shift, 0), a.shape)
    steps = (
        [(shift, axis)] if type(shift) is type(axis) is int else np.broadcast(as_shape(shift), as_shape(axis))
    )
    for step, i in steps:
        a = roll(a, shift=int(step), axis=normalize_axis_index(i, a.ndim))
    return a


@implements(np.tile)
def _tile(A: Value, reps: Any) -> Value:
    A, reps = as_array(A), as_shape(reps)
    pairs = list(itertools.zip_longest(reps[::-1], A.shape[::-1], fillvalue=1))[::-1]
    spaced = reshaped(A, [m for _, n in pairs for m in (1, n)][1:])
    copies = broadcast_to(spaced, shape=tuple([m for pair in pairs for m in pair]))
    return reshaped(copies, [math.prod(pair) for pair in pairs])


@implements(np.repeat)
def _repeat(a: Value, repeats: Any, axis: int | None = None) -> Value:
    a, axis = one_axis(a, axis)
    if type(repeats) is not int or repeats < 8:  # a sum over a short last axis is slower than indexing
        return a[along(axis, np.arange(a.shape[axis]).repeat(repeats))]
    before, n, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    copies = broadcast_to(reshaped(a, (*before, n, 1, *after)), shape=(*before, n, repeats, *after))
    return reshaped(copies, (*before, n * repeats, *after))


def _per_axis(setting: Any, ndim: int) -> Value:
    """A (before, after) pair for each axis."""
    return np.broadcast_to(as_array(setting), (ndim, 2))


@implements(np.pad)
def _pad(array: Value, pad_width: Any, mode: Any = "constant", *, constant_values: Value = 0) -> Value:
    if isinstance(pad_width, dict):
        raise Unsupported("a dict as pad_width")
    pairs = [(pad_width,) * 2] * array.ndim if type(pad_width) is int else _per_axis(pad_width, array.ndim)
    widths = [(operator.index(before), operator.index(after)) for before, after in pairs]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"np.pad cannot add a negative width: {pad_width}")
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        for axis, pair in enumerate(widths):
            array = array[along(axis, np.pad(np.arange(array.shape[axis]), pair, mode))]
        return array
    if mode != "constant":
        raise Unsupported(f"mode={mode!r}")
    if not isinstance(constant_values, Recorder) and not np.count_nonzero(constant_values):
        index = tuple([slice(before, before + n) for (before, _), n in zip(widths, array.shape)])
        shape = tuple([sum(pair) + n for pair, n in zip(widths, array.shape)])
        return scatter(array, indices=(index,), shape=shape)
    fills = cast(_per_axis(constant_values, array.ndim), array.dtype)
    for axis, pair in enumerate(widths):
        shapes = [(*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in pair]
        before, after = [broadcast_to(fills[axis, side], shape=shapes[side]) for side in (0, 1)]
        array = concatenate(before, array, after, axis=axis)
    return array
