"""Copying a matrix from column order to row order, a square of vectors at a time."""

from __future__ import annotations

from .ir import Kernel
from .memory import Task, View

SQUARE_BYTES = 32  # in a side of the square; a wider one would not fit in the registers


def is_transposed(source: View) -> bool:
    """Whether it is a matrix in column order that holds a whole square."""
    if len(source.shape) != 2 or source.dtype.char not in "fd":
        return False
    return (
        min(source.shape) >= SQUARE_BYTES // source.dtype.itemsize
        and source.strides[0] == 1 < source.strides[1]
    )


def transposing_task(source: View, target: View) -> Task:
    kernel, dtype = Kernel(), source.dtype
    side = SQUARE_BYTES // dtype.itemsize
    ends = kernel.operand(0), kernel.operand(1)

    def corner(index: int | str, length: int) -> str:
        """The last square overlaps the one before it."""
        start = kernel.let(f"mul i64 {index}, {side}")
        fits = kernel.let(f"icmp ult i64 {start}, {length - side}")
        return kernel.let(f"select i1 {fits}, i64 {start}, i64 {length - side}")

    rows, columns = source.shape
    with kernel.loop(-(-columns // side)) as j, kernel.loop(-(-rows // side)) as i:
        row, column = corner(i, rows), corner(j, columns)
        origin, destination = (
            kernel.advance(
                kernel.advance(end, view.dtype, row, view.strides[0]), view.dtype, column, view.strides[1]
            )
            for end, view in zip(ends, (source, target))
        )
        lines = [
            kernel.load(origin, dtype, [n * source.strides[1] + k for k in range(side)]) for n in range(side)
        ]
        distance = side // 2
        while distance:  # swap the corners of ever smaller squares
            low = [side + k - distance if k & distance else k for k in range(side)]
            high = [side + k if k & distance else k + distance for k in range(side)]
            for n in range(side):
                if not n & distance:
                    a, b = lines[n], lines[n + distance]
                    lines[n], lines[n + distance] = a.pick(low, b), a.pick(high, b)
            distance //= 2
        for n, line in enumerate(lines):
            kernel.store(line.to(target.dtype), destination, [n * target.strides[0] + k for k in range(side)])
    return Task([source], [target], kernel, work=rows * columns)
