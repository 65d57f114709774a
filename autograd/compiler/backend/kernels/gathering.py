"""Reading, writing and adding through arrays of indices, as NumPy's advanced indexing does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ....ops.indexing import ARRAY, Index
from ....program.steps import Shape
from ..memory import Task, View, kernel_task, spelled_out
from .axes import Cursor, merged_axes
from .ir import I64, Kernel
from .machine import vector_bytes

Mode = Literal["read", "write", "add"]


def picked_axes(index: Index, ndim: int) -> tuple[list[int], int]:
    """The axes that arrays index, once the rest of `index` is applied, and where their result's axes go."""
    kept = [part for part in spelled_out(index, ndim) if not isinstance(part, int | np.integer)]
    axes = [axis for axis, part in enumerate(kept) if part is ARRAY]
    advanced = [i for i, part in enumerate(index) if part is ARRAY or isinstance(part, int | np.integer)]
    return axes, axes[0] if advanced[-1] - advanced[0] < len(advanced) else 0


def indexed_task(mode: Mode, table: View, index: Index, arrays: Sequence[View], values: View) -> Task:
    """Read `table[index]` into `values`, or write or add `values` there. An index out of range fails."""
    axes, first = picked_axes(index, len(table.shape))
    table = table.indexed([slice(None) if part is ARRAY else part for part in index])
    picks = np.broadcast_shapes(*[array.shape for array in arrays])
    rest = [axis for axis in range(len(table.shape)) if axis not in axes]

    def spread(numbers: Shape, middle: Shape) -> Shape:
        others = [numbers[axis] for axis in rest]
        return (*others[:first], *middle, *others[first:])

    shape, bounds = (
        spread(table.shape, picks),
        tuple((table.shape[axis], table.strides[axis]) for axis in axes),
    )
    still = (0,) * len(table.shape)
    arrays = [replace(x, shape=shape, strides=spread(still, x.strides_over(picks))) for x in arrays]
    table = replace(table, shape=shape, strides=spread(table.strides, (0,) * len(picks)))
    source, target = (table, values) if mode == "read" else (values.broadcast(shape), table)
    settings = mode, bounds, first + len(picks)
    return kernel_task(_indexed, [source, *arrays], [target], *settings, work=4 * table.size)


def _indexed(mode: Mode, bounds: Sequence[tuple[int, int]], depth: int, *views: View) -> Kernel:
    """Indices vary along the first `depth` axes. `bounds` has the length and stride that each refers to."""
    kernel, (source, *arrays, target) = Kernel(), views
    outer = merged_axes(target.shape[:depth], [view.strides[:depth] for view in views])
    inner = merged_axes(target.shape[depth:], [view.strides[depth:] for view in (source, target)])
    with Cursor.at_start(kernel, views).over(outer) as (_, (origin, *places, destination), _):
        ends = Cursor(kernel, [origin, destination], [source.dtype, target.dtype])
        for place, array, (count, stride) in zip(places, arrays, bounds):
            i = kernel.load(place, array.dtype, [0]).to(I64)
            i += (i >> 63) & count
            kernel.fail_unless(i.new(f"icmp ult {i}, {i.like(count).name}", np.dtype(bool)))
            position = kernel.let(f"extractelement {i}, i32 0")
            ends = ends.moved(position, (stride, 0) if mode == "read" else (0, stride))
        for (_, (read, write), _), (reads, writes) in ends.in_vectors(
            inner, vector_bytes() // target.dtype.itemsize
        ):
            value = kernel.load(read, source.dtype, reads).to(target.dtype)
            kernel.store(
                value + kernel.load(write, target.dtype, writes) if mode == "add" else value, write, writes
            )
    return kernel
