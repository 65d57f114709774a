"""Matrix products, as loops that keep a block of the result in registers.

Operands may be stacks of matrices. Along an axis of the stack that the result lacks, products are added up.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable

from ..memory import Task, View, kernel_task
from .axes import Axis, Cursor, batch_axes, merged
from .ir import Kernel, Variable, blocks, combine_lanes
from .machine import accumulators, vector_bytes
from .transposing import is_transposed

TINY_PRODUCT = 256  # the sizes of the two operands, multiplied
CODE_COST = 100  # what an instruction of code counts for, in vector multiplications at each call
Copy = Callable[[View], View]  # arranges for a C-ordered copy, and returns it


def product_task(a: View, b: View, out: View, copy: Copy, is_invariant: Callable[[View], bool]) -> Task:
    """`out = a @ b`, in whichever of three ways looks cheapest for these sizes and strides.

    A copy of an invariant operand is made once for many products.
    """
    (m, k), n = a.shape[-2:], b.shape[-1]
    if (
        a.size * b.size <= TINY_PRODUCT and out.strides[-1] == 1
    ):  # any way will do, and there may be very many
        return kernel_task(_outer_products, [a, b], [out], work=out.size * k)
    lanes, stack = vector_bytes() // out.dtype.itemsize, math.prod(n for n, _ in batch_axes([a, b, out]))

    def strided(view: View) -> int:
        """The extra cost of reading or writing along rows that are not contiguous."""
        if view.shape[-1] == 1 or view.strides[-1] == 1:
            return 0
        if is_invariant(view):
            return view.size // 16 + 1
        return view.size * (1 if 0 <= view.strides[-1] <= 4 or is_transposed(view) else 3)

    def reads_of(view: View, rows: int) -> int:
        return rows * stack // math.prod(view.shape[:-2])

    by_rows = stack * m * k * -(-n // lanes) + strided(b) + 8 * out.size * bool(strided(out))
    by_columns = stack * n * k * -(-m // lanes) + strided(a.mT) + 8 * out.size * bool(strided(out.mT))
    by_dots = stack * m * n * (-(-k // lanes) * 5 // 4) + 8 * out.size + strided(a) + strided(b.mT)
    work = stack * m * n * k // 2
    if by_dots < min(by_rows, by_columns):
        a, b = (copy(view) if strided(view) else view for view in (a, b.mT))
        return kernel_task(_dots, [a, b], [out], work=work)
    if by_columns < by_rows:
        a, b, out = b.mT, a.mT, out.mT
    if reads_of(b, a.shape[-2]) > (0 if is_invariant(b) else 4 if strided(b) else 48) and (
        strided(b) or _scattered(b)
    ):
        b = copy(b)
    if _scattered(a.mT) and a.strides[-2] == 1 and b.shape[-1] >= 64:
        a = copy(a.mT).mT
    return kernel_task(_outer_products, [a, b], [out], work=work)


def _scattered(view: View) -> bool:
    """Whether it is a narrow part of a wide matrix, whose rows evict each other from the cache."""
    return view.shape[-2] >= 64 and view.strides[-2] >= max(2 * view.shape[-1], 128)


def _block_size(count: int, most: int) -> int:
    """At most `most`, and if possible a divisor of `count`, since a remainder doubles the code."""
    most = min(most, count)
    return next((size for size in range(most, (2 * most - 1) // 3, -1) if count % size == 0), most)


def _register_block(rows: int, vectors: int, repeats: int) -> tuple[int, int]:
    """The rows and vectors of a block. A large one loads less for its arithmetic, but takes more code."""

    def cost(shape: tuple[int, int]) -> float:
        parts = itertools.product(blocks(rows, shape[0]), blocks(vectors, shape[1]))
        return sum(  # with fewer than 8 sums, each multiplication waits for the one before
            repeats * down * across * (max(tall * wide, 8) + (tall + 2 * wide) / 3)
            + CODE_COST * (tall * wide + 4)
            for (_, down, tall), (_, across, wide) in parts
        )

    shapes = itertools.product(range(1, min(rows, 14) + 1), range(1, min(vectors, max(4, 16 // rows)) + 1))
    return min(
        [(tall, wide) for tall, wide in shapes if (tall + (tall > 1)) * wide < accumulators() * 4 // 3],
        key=cost,
    )


def _kept_and_summed(a: View, b: View, out: View) -> tuple[list[Axis], list[Axis]]:
    axes = batch_axes([a, b, out])
    return [axis for axis in axes if axis[1][2]], [axis for axis in axes if not axis[1][2]]


def _outer_products(a: View, b: View, out: View) -> Kernel:
    """Add up a column of `a` times a row of `b`, with vectors along the rows."""
    kernel, dtype, lanes = Kernel(), out.dtype, vector_bytes() // out.dtype.itemsize
    (m, k), n, (kept, summed) = a.shape[-2:], b.shape[-1], _kept_and_summed(a, b, out)
    (a_down, a_across), (b_down, b_across), (down, across) = (view.strides[-2:] for view in (a, b, out))
    tall, wide = _register_block(m, -(-n // lanes), k * math.prod(count for count, _ in (*kept, *summed)))
    terms = merged([*summed, (k, [a_across, b_down, 0])])
    sharing = [
        axis for axis in kept if not axis[1][1]
    ]  # these go inside, while a panel of `b` is in the cache
    with Cursor.at_start(kernel, [a, b, out]).over([axis for axis in kept if axis[1][1]]) as matrices:
        for width, panel in matrices.in_blocks((n, [0, b_across, across]), wide * lanes):
            spans = [range(j, min(j + lanes, width)) for j in range(0, width, lanes)]
            for height, block in panel.in_blocks((m, [a_down, 0, down]), tall, sharing):
                cells = itertools.product(range(height), spans)
                sums = {(i, span): Variable(kernel.constant(0, dtype, len(span))) for i, span in cells}
                with block.over(terms) as (_, (column, row, _), _):
                    parts = {span: kernel.load(row, dtype, [j * b_across for j in span]) for span in spans}
                    for (i, span), total in sums.items():
                        if not span.start:
                            factor = kernel.load(column, dtype, [i * a_down])
                        total.set(factor.pick([0] * len(span)).times_plus(parts[span], total.get()))
                for (i, span), total in sums.items():
                    kernel.store(total.get(), block.pointers[2], [i * down + j * across for j in span])
    return kernel


def _dots(a: View, b: View, out: View) -> Kernel:
    """Dot each row of `a` with each row of `b`, with vectors along both."""
    kernel, dtype = Kernel(), out.dtype
    (m, k), n, (kept, summed) = a.shape[-2:], b.shape[-2], _kept_and_summed(a, b, out)
    a_down, b_down, (down, across) = a.strides[-2], b.strides[-2], out.strides[-2:]
    lanes, tall = min(k, vector_bytes() // dtype.itemsize), _block_size(m, 4)
    wide = _block_size(n, min(8, 2 * accumulators() // 3 // tall))

    def accumulate(block: Cursor, height: int, width: int) -> None:
        cells = itertools.product(range(height), range(width))
        sums = {cell: Variable(kernel.constant(0, dtype, lanes)) for cell in cells}
        for (_, (x, y, _), _), (span, _, _) in block.in_vectors([*summed, (k, [1, 1, 0])], lanes):
            xs, ys = (
                [kernel.load(pointer, dtype, [i * stride + j for j in span]).padded(lanes) for i in rows]
                for pointer, stride, rows in ((x, a_down, range(height)), (y, b_down, range(width)))
            )
            for (i, j), total in sums.items():
                total.set(xs[i].times_plus(ys[j], total.get()))
        for (i, j), total in sums.items():
            value, _ = combine_lanes(total.get(), [0] * lanes, operator.add)
            kernel.store(value, block.pointers[2], [i * down + j * across])

    with Cursor.at_start(kernel, [a, b, out]).over(kept) as matrices:
        for height, rows in matrices.in_blocks((m, [a_down, 0, down]), tall):
            for width, block in rows.in_blocks((n, [0, b_down, across]), wide):
                accumulate(block, height, width)
    return kernel
