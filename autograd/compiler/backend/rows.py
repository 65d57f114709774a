"""Picking rows by an array of indices, with the bounds checked."""

from __future__ import annotations

import math

from ...program.steps import Step
from .ir import I64, Kernel, blocks
from .machine import vector_bytes
from .memory import Task, View


def rows_task(step: Step, table: View, indices: View, out: View) -> Task:
    """All three views are in C order."""
    kernel, dtype = Kernel(), table.dtype
    source, positions, target = map(kernel.operand, range(3))
    count, length = table.shape[0], math.prod(table.shape[1:])
    with kernel.loop(math.prod(indices.shape)) as i:
        row = kernel.load(kernel.advance(positions, indices.dtype, i), indices.dtype, [0]).to(I64)
        kernel.fail_unless((row >= -count) & (row < count))
        position = kernel.let(f"extractelement {(row < 0).choose(row + count, row)}, i32 0")
        ends = kernel.advance(source, dtype, position, length), kernel.advance(target, dtype, i, length)
        for first, repeats, lanes in blocks(length, vector_bytes() // dtype.itemsize):
            with kernel.loop(repeats) as j:
                origin, destination = (kernel.advance(end, dtype, j, lanes) for end in ends)
                offsets = range(first, first + lanes)
                kernel.store(kernel.load(origin, dtype, offsets), destination, offsets)
    return Task([table, indices], [out], kernel, step, work=step.size)
