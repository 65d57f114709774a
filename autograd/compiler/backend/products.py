"""Small matrix products, as loops that keep a block of the result in registers."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator

from .ir import Kernel, Variable, blocks, combine_lanes
from .machine import accumulators, vector_bytes
from .memory import Task, View
from .transposing import is_transposed

FULL_BLOCK_WORK = 100_000  # multiplications, from which a full block is worth the code for a remainder
Copy = Callable[[View], View]  # arranges for a C-ordered copy, and returns it


def product_task(a: View, b: View, out: View, copy: Copy) -> Task:
    """`out = a @ b`, in whichever of three ways looks cheapest for these sizes and strides."""
    (m, k), n = a.shape, b.shape[1]
    lanes = vector_bytes() // out.dtype.itemsize

    def strided(view: View) -> int:
        """The extra cost of reading or writing along rows that are not contiguous."""
        rows, columns = view.shape
        if columns == 1 or view.strides[1] == 1:
            return 0
        return rows * columns * (1 if view.strides[1] <= 4 or is_transposed(view) else 3)

    by_rows = m * k * -(-n // lanes) + strided(b) + 3 * strided(out)
    by_columns = n * k * -(-m // lanes) + strided(a.T) + 3 * strided(out.T)
    by_dots = m * n * (-(-k // lanes) * 5 // 4 + 8) + strided(a) + strided(b.T)
    if by_dots < min(by_rows, by_columns):
        a, b = (copy(view) if strided(view) else view for view in (a, b.T))
        kernel = _dots(a, b, out, lanes)
    else:
        if by_columns < by_rows:
            a, b, out = b.T, a.T, out.T
        if a.shape[0] > (4 if strided(b) else 48) and (strided(b) or _scattered(b)):  # read often enough
            b = copy(b)
        if _scattered(a.T) and a.strides[0] == 1 and b.shape[1] >= 64:
            a = copy(a.T).T
        kernel = _outer_products(a, b, out, lanes)
    return Task([a, b], [out], kernel, work=m * n * k // 2)


def _scattered(view: View) -> bool:
    """Whether it is a narrow part of a wide matrix, whose rows evict each other from the cache."""
    return view.shape[0] >= 64 and view.strides[0] >= max(2 * view.shape[1], 128)


def _each_block(
    kernel: Kernel, count: int, size: int, *moving: tuple[str, View, int]
) -> Iterator[tuple[int, list[str]]]:
    """Loop over `count` in blocks. Gives each block's length, and the (pointer, view, axis) moved to it."""
    for first, repeats, length in blocks(count, size):
        with kernel.loop(repeats) as index:
            pointers = []
            for pointer, view, axis in moving:
                pointer = kernel.advance(pointer, view.dtype, first, view.strides[axis])
                pointers.append(kernel.advance(pointer, view.dtype, index, length * view.strides[axis]))
            yield length, pointers


def _block_size(count: int, most: int) -> int:
    """At most `most`, and if possible a divisor of `count`, since a remainder doubles the code."""
    most = min(most, count)
    return next((size for size in range(most, (2 * most - 1) // 3, -1) if count % size == 0), most)


def _outer_products(a: View, b: View, out: View, lanes: int) -> Kernel:
    """Add up a column of `a` times a row of `b`, with vectors along the rows."""
    kernel, dtype = Kernel(), out.dtype
    (m, k), n = a.shape, b.shape[1]
    left, right, result = map(kernel.operand, range(3))
    wide = _block_size(-(-n // lanes), accumulators() // 6)
    tall = min(10, accumulators() // wide)
    tall = tall if m >= 4 * tall and m * n * k > FULL_BLOCK_WORK else _block_size(m, tall)
    for width, (panel, columns) in _each_block(kernel, n, wide * lanes, (right, b, 1), (result, out, 1)):
        spans = [range(j, min(j + lanes, width)) for j in range(0, width, lanes)]
        for height, (rows, corner) in _each_block(kernel, m, tall, (left, a, 0), (columns, out, 0)):
            cells = list(itertools.product(range(height), spans))
            sums = {(i, span): Variable(kernel.constant(0, dtype, len(span))) for i, span in cells}
            for _, (column, row) in _each_block(kernel, k, 1, (rows, a, 1), (panel, b, 0)):
                parts = {span: kernel.load(row, dtype, [j * b.strides[1] for j in span]) for span in spans}
                for (i, span), total in sums.items():
                    if not span.start:
                        factor = kernel.load(column, dtype, [i * a.strides[0]])
                    total.set(factor.pick([0] * len(span)).times_plus(parts[span], total.get()))
            for (i, span), total in sums.items():
                kernel.store(total.get(), corner, [i * out.strides[0] + j * out.strides[1] for j in span])
    return kernel


def _dots(a: View, b: View, out: View, lanes: int) -> Kernel:
    """Dot each row of `a` with each row of `b`, with vectors along both."""
    kernel, dtype = Kernel(), out.dtype
    (m, k), n = a.shape, b.shape[0]
    left, right, result = map(kernel.operand, range(3))
    tall = _block_size(m, 4)
    wide = _block_size(n, min(8, 2 * accumulators() // 3 // tall))
    for height, (rows, line) in _each_block(kernel, m, tall, (left, a, 0), (result, out, 0)):
        for width, (columns, corner) in _each_block(kernel, n, wide, (right, b, 0), (line, out, 1)):
            cells = list(itertools.product(range(height), range(width)))
            sums = {cell: Variable(kernel.constant(0, dtype, min(lanes, k))) for cell in cells}
            for length, (x, y) in _each_block(kernel, k, lanes, (rows, a, 1), (columns, b, 1)):
                xs, ys = (
                    [
                        kernel.load(pointer, dtype, [i * view.strides[0] + j for j in range(length)])
                        for i in range(count)
                    ]
                    for pointer, view, count in ((x, a, height), (y, b, width))
                )
                if length < lanes < k:
                    xs, ys = ([vector.padded(lanes) for vector in side] for side in (xs, ys))
                for (i, j), total in sums.items():
                    total.set(xs[i].times_plus(ys[j], total.get()))
            for (i, j), total in sums.items():
                value, _ = combine_lanes(total.get(), [0] * min(lanes, k), operator.add)
                kernel.store(value, corner, [i * out.strides[0] + j * out.strides[1]])
    return kernel
