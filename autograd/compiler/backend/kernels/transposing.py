"""Copying between two orders in memory, a square of vectors at a time."""

from __future__ import annotations

from ..memory import Task, View, kernel_task
from .axes import Axis, Cursor, shared_axes
from .ir import Kernel, Vec

SQUARE_BYTES = 32  # in a side of the square; a wider one would not fit in the registers


def _plane(source: View, target: View) -> tuple[list[Axis], Axis, Axis] | None:
    """The other axes, the one that is contiguous in the source, and the one that is in the target."""
    if source.dtype.char not in "fd" or target.dtype.char not in "fd":
        return None
    axes = shared_axes(target.shape, [source, target])
    long = [axis for axis in axes if axis[0] >= SQUARE_BYTES // source.dtype.itemsize]
    down = next((axis for axis in long if axis[1][0] == 1 != axis[1][1]), None)
    across = next((axis for axis in long if axis[1][1] == 1 < axis[1][0]), None)
    return ([a for a in axes if a is not down and a is not across], down, across) if down and across else None


def is_transposed(source: View, target: View | None = None) -> bool:
    """Whether a copy, by default to C order, can go by whole squares."""
    if len(source.shape) < 2 or source.size < 16:
        return False
    return _plane(source, target or View.whole(source.shape, source.dtype)) is not None


def transposing_task(source: View, target: View) -> Task:
    return kernel_task(_transposing, [source], [target], work=target.size)


def _transposed(lines: list[Vec]) -> list[Vec]:
    side = len(lines)
    distance = side // 2
    while distance:  # swap the corners of ever smaller squares
        low = [side + k - distance if k & distance else k for k in range(side)]
        high = [side + k if k & distance else k + distance for k in range(side)]
        for n in range(side):
            if not n & distance:
                a, b = lines[n], lines[n + distance]
                lines[n], lines[n + distance] = a.pick(low, b), a.pick(high, b)
        distance //= 2
    return lines


def _transposing(source: View, target: View) -> Kernel:
    kernel, side, plane = Kernel(), SQUARE_BYTES // source.dtype.itemsize, _plane(source, target)
    assert plane
    others, (rows, down), (columns, across) = plane

    def corner(index: int | str, length: int) -> str:
        """The last square overlaps the one before it."""
        start = kernel.let(f"mul i64 {index}, {side}")
        fits = kernel.let(f"icmp ult i64 {start}, {length - side}")
        return kernel.let(f"select i1 {fits}, i64 {start}, i64 {length - side}")

    with (
        Cursor.at_start(kernel, [source, target]).over(others) as start,
        kernel.loop(-(-columns // side)) as j,
        kernel.loop(-(-rows // side)) as i,
    ):
        origin, destination = start.moved(corner(i, rows), down).moved(corner(j, columns), across).pointers
        square = range(side)
        lines = [kernel.load(origin, source.dtype, [n * across[0] + k for k in square]) for n in square]
        for n, line in enumerate(_transposed(lines)):
            kernel.store(line.to(target.dtype), destination, [n * down[1] + k for k in square])
    return kernel
