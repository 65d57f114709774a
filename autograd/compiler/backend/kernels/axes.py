"""Loops over the axes that several views share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ....program.steps import DType, Shape
from ..memory import View
from .ir import Kernel, blocks

Axis = tuple[int, list[int]]  # its length, and each view's stride along it


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The axes to loop over: as few as each view's strides allow, and at least one."""
    fewer: list[Axis] = []
    for n, strides in axes:
        if n > 1 and fewer and fewer[-1][1] == [stride * n for stride in strides]:
            fewer[-1] = (fewer[-1][0] * n, strides)
        elif n > 1:
            fewer.append((n, strides))
    return fewer or [(1, [0] * len(axes[0][1]))]


def merged_axes(shape: Shape, strides: Sequence[Shape]) -> list[Axis]:
    return merged([(n, along) for n, *along in zip(shape, *strides)] or [(1, [0] * len(strides))])


def shared_axes(shape: Shape, views: Sequence[View]) -> list[Axis]:
    return merged_axes(shape, [view.strides_over(shape) for view in views])


def batch_axes(views: Sequence[View]) -> list[Axis]:
    """Those before the last two, along which stacks of matrices are broadcast."""
    ndim = max(len(view.shape) for view in views)
    shape = tuple(map(max, zip(*[(1,) * (ndim - len(view.shape)) + view.shape for view in views])))
    return merged_axes(shape[:-2], [view.strides_over(shape)[:-2] for view in views])


class Cursor(NamedTuple):
    """A pointer into each of a kernel's operands."""

    kernel: Kernel
    pointers: list[str]
    dtypes: list[DType]

    @staticmethod
    def at_start(kernel: Kernel, views: Sequence[View]) -> Cursor:
        return Cursor(kernel, [kernel.operand(i) for i in range(len(views))], [view.dtype for view in views])

    def moved(self, index: int | str, strides: Sequence[int], times: int = 1) -> Cursor:
        each = zip(self.pointers, self.dtypes, strides)
        pointers = [self.kernel.advance(pointer, dtype, index, s * times) for pointer, dtype, s in each]
        return Cursor(self.kernel, pointers, self.dtypes)

    @contextmanager
    def over(self, axes: Sequence[Axis]) -> Iterator[Cursor]:
        """Repeat the block at each position."""
        with ExitStack() as loops:
            cursor = self
            for count, strides in axes:
                cursor = cursor.moved(loops.enter_context(self.kernel.loop(count)), strides)
            yield cursor

    def in_blocks(self, axis: Axis, size: int, outer: Sequence[Axis] = ()) -> Iterator[tuple[int, Cursor]]:
        """Loop along an axis, within `outer`: the whole blocks, then the rest. Gives each one's length."""
        count, strides = axis
        with self.over(outer) as row:
            for first, repeats, length in blocks(count, size):
                start = row.moved(first, strides)
                with self.kernel.loop(repeats) as index:
                    yield length, start.moved(index, strides, length)

    def in_vectors(self, axes: Sequence[Axis], lanes: int) -> Iterator[tuple[Cursor, list[list[int]]]]:
        """Loop with vectors along the last axis. Gives the offsets of a vector's entries in each view."""
        for length, cursor in self.in_blocks(axes[-1], lanes, axes[:-1]):
            yield cursor, [[i * stride for i in range(length)] for stride in axes[-1][1]]
