"""One vectorised loop nest for a group of elementwise steps and reductions over the same shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ....program.rewrites import number
from ....program.steps import Shape, Step
from ..memory import Recipe, Task, View, layouts
from ..operations import REDUCTIONS, TRANSCENDENTAL, compute, operand_dtypes
from .axes import Axis, Cursor, shared_axes
from .ir import F32, F64, I64, Kernel, Variable, Vec, blocks, combine_lanes
from .machine import vector_bytes

UNROLL = 4  # vectors at a time, so that chains of instructions that wait for each other overlap
MAX_UNROLLED_STEPS = 8


def domain(step: Step) -> Shape:
    return step.args[0].shape if step.op in REDUCTIONS else step.shape


def with_reduced_axes(view: View, step: Step) -> View:
    """A reduction's result with an axis of length 1 for each that it removed."""
    if step.params["keepdims"]:
        return view
    shape, strides = list(view.shape), list(view.strides)
    for axis in step.params["axis"]:
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    return replace(view, shape=tuple(shape), strides=tuple(strides))


def loop_task(steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> Task:
    positions = {step: i for i, step in enumerate((*reads, *steps))}
    outline = [
        (step.op, step.dtype, step.params.get("axis"), step in writes)
        + tuple(
            [
                (positions.get(arg, -1), arg.dtype, arg.weak, arg in positions or repr(number(arg)))
                for arg in step.args
            ]
        )
        for step in steps
    ]
    shape, views = domain(steps[-1]), [*reads.values(), *writes.values()]
    recipe = Recipe((shape, *outline, layouts(views)), lambda: _Loop(steps, reads, writes).write())
    in_place = not any(step.op in REDUCTIONS for step in writes)
    return Task(
        views[: len(reads)],
        views[len(reads) :],
        recipe,
        in_place=in_place,
        work=math.prod(shape) * len(steps),
    )


class _Loop:
    """The innermost loop takes a vector at a time: a stretch of the last axis, or several short rows."""

    def __init__(self, steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> None:
        self.kernel, self.steps = Kernel(), steps
        self.reads = {step: i for i, step in enumerate(reads)}
        places = {step: i for i, step in enumerate(writes, len(reads))}
        self.reductions = {step: i for step, i in places.items() if step.op in REDUCTIONS}
        self.stores = {step: i for step, i in places.items() if step not in self.reductions}
        self.views = [*reads.values()]
        self.views += [with_reduced_axes(v, s) if s in self.reductions else v for s, v in writes.items()]

        dtypes = {step.dtype for step in steps}
        lanes = vector_bytes() // (8 if F32 not in dtypes and dtypes & {F64, I64} else 4)
        *self.outer, self.inner = shared_axes(domain(steps[-1]), self.views)
        chains, size = sum(step.op in TRANSCENDENTAL for step in steps), math.prod(domain(steps[-1]))
        along = any(not self.inner[1][i] for i in self.reductions.values())  # a chain from vector to vector
        short = self.inner[0] <= lanes and (
            along or lanes % self.inner[0]
        )  # several rows fill vectors better
        light = len(steps) <= MAX_UNROLLED_STEPS and (
            short or (along and self.inner[0] >= 4 * UNROLL * lanes)
        )
        if (0 < chains <= UNROLL or (light and not chains)) and size >= 4 * UNROLL * lanes:
            lanes *= UNROLL
        self.row: Axis = (1, [0] * len(self.views))
        if self.outer and 2 * self.inner[0] <= lanes:
            self.row, self.inner = self.inner, self.outer.pop()
            lanes = self.row[0] << (lanes // self.row[0]).bit_length() - 1  # a power of two of rows
        self.blocks = blocks(self.inner[0], lanes // self.row[0])

    def level(self, i: int) -> int | None:
        """How deep in the outer loops reduction `i` can start a running total, or None if it has none."""
        if self.inner[1][i] and (len(self.blocks) > 1 or self.blocks[0][1] > 1):
            return None
        return max([depth + 1 for depth, (_, strides) in enumerate(self.outer) if strides[i]], default=0)

    def revisits(self, i: int) -> bool:
        return any(not strides[i] for _, strides in self.outer[: self.level(i)])

    def offsets(self, i: int, rows: int) -> list[int]:
        return [r * self.inner[1][i] + c * self.row[1][i] for r in range(rows) for c in range(self.row[0])]

    def write(self) -> Kernel:
        start = Cursor.at_start(self.kernel, self.views)
        for step, i in self.reductions.items():
            if self.revisits(i):  # the loop adds to what is there
                own, axes = (
                    Cursor(self.kernel, [start.pointers[i]], [step.dtype]),
                    shared_axes(self.views[i].shape, [self.views[i]]),
                )
                for cursor, [offsets] in own.in_vectors(axes, vector_bytes() // step.dtype.itemsize):
                    identity = self.kernel.constant(REDUCTIONS[step.op][2], step.dtype, len(offsets))
                    self.kernel.store(identity, cursor.pointers[0], offsets)
        self.nest(0, start, {})
        return self.kernel

    def nest(self, depth: int, cursor: Cursor, totals: dict[tuple[Step, int], Variable]) -> None:
        kernel = self.kernel
        starting = [step for step, i in self.reductions.items() if self.level(i) == depth]
        for step in starting:
            for _, _, rows in self.blocks:
                start = kernel.constant(REDUCTIONS[step.op][2], step.dtype, rows * self.row[0])
                totals[step, rows] = Variable(start)
        if depth < len(self.outer):
            count, strides = self.outer[depth]
            with kernel.loop(count) as index:
                self.nest(depth + 1, cursor.moved(index, strides), totals)
        else:
            for first, repeats, rows in self.blocks:
                base = cursor.moved(first, self.inner[1])
                fixed = {
                    s: self.load(i, base.pointers, rows)
                    for s, i in self.reads.items()
                    if not self.inner[1][i]
                }
                with kernel.loop(repeats) as index:
                    self.body(base.moved(index, self.inner[1], rows).pointers, rows, fixed, totals)
        for step in starting:
            self.finish(
                step, cursor.pointers, [(totals[step, rows].get(), rows) for _, _, rows in self.blocks]
            )

    def load(self, i: int, pointers: list[str], rows: int) -> Vec:
        return self.kernel.load(pointers[i], self.views[i].dtype, self.offsets(i, rows))

    def body(
        self, pointers: list[str], rows: int, fixed: dict[Step, Vec], totals: dict[tuple[Step, int], Variable]
    ) -> None:
        values, lanes = dict(fixed), rows * self.row[0]
        for step in self.steps:
            operands = []
            for arg, dtype in zip(step.args, operand_dtypes(step)):
                if arg in self.reads and arg not in values:
                    values[arg] = self.load(self.reads[arg], pointers, rows)
                operands.append(values.get(arg) or self.kernel.constant(number(arg), dtype, lanes))
            if step not in self.reductions:
                values[step] = compute(step, operands)
            elif total := totals.get((step, rows)):
                total.set(REDUCTIONS[step.op][1](total.get(), operands[0].to(step.dtype)))
            else:
                self.finish(step, pointers, [(operands[0].to(step.dtype), rows)])
        for step, i in self.stores.items():  # after every load, so that a result may replace an operand
            self.kernel.store(values[step], pointers[i], self.offsets(i, rows))

    def finish(self, step: Step, pointers: list[str], parts: list[tuple[Vec, int]]) -> None:
        i, combine = self.reductions[step], REDUCTIONS[step.op][1]
        (total, offsets), *rest = [
            combine_lanes(part, self.offsets(i, rows), combine) for part, rows in parts
        ]
        for part, _ in rest:
            total = combine(total, part)
        if self.revisits(i):
            total = combine(self.kernel.load(pointers[i], step.dtype, offsets), total)
        self.kernel.store(total, pointers[i], offsets)
