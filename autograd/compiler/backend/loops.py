"""One vectorised loop nest for a group of elementwise steps and reductions over the same shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...program.rewrites import number
from ...program.steps import Shape, Step
from .ir import F32, F64, I64, Kernel, Variable, Vec, blocks, combine_lanes
from .machine import vector_bytes
from .memory import Task, View
from .operations import REDUCTIONS, TRANSCENDENTAL, compute, operand_dtypes

UNROLL = 4  # vectors at a time through a transcendental function, so that their long chains overlap

Axis = tuple[int, list[int]]  # its length, and each operand's stride along it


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


def _merged_axes(shape: Shape, views: Sequence[View]) -> list[Axis]:
    """The axes to loop over: as few as the strides allow, and at least one."""
    axes: list[Axis] = []
    for n, *strides in zip(shape, *[view.strides_over(shape) for view in views]):
        if n > 1 and axes and axes[-1][1] == [stride * n for stride in strides]:
            axes[-1] = (axes[-1][0] * n, strides)
        elif n > 1:
            axes.append((n, strides))
    return axes or [(1, [0] * len(views))]


def loop_task(steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> Task:
    """Reductions among `writes` are added to what is there, unless the loop meets each entry only once."""
    loop = _Loop(steps, reads, writes)
    loop.nest(0, [loop.kernel.operand(i) for i in range(len(loop.views))], {})
    in_place = not loop.reductions
    work = math.prod(domain(steps[-1])) * len(steps)
    return Task([*reads.values()], [*writes.values()], loop.kernel, in_place=in_place, work=work)


def revisited(steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> list[Step]:
    """The reductions whose results must be filled with their starting value before the loop."""
    loop = _Loop(steps, reads, writes)
    return [step for step, i in loop.reductions.items() if loop.revisits(i)]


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
        chains = sum(step.op in TRANSCENDENTAL for step in steps)
        if 0 < chains <= UNROLL and math.prod(domain(steps[-1])) >= 4 * UNROLL * lanes:
            lanes *= UNROLL
        *self.outer, self.inner = _merged_axes(domain(steps[-1]), self.views)
        self.row: Axis = (1, [0] * len(self.views))
        if self.outer and 2 * self.inner[0] <= lanes:
            self.row, self.inner = self.inner, self.outer.pop()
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

    def moved(self, pointers: list[str], index: int | str, strides: list[int], times: int = 1) -> list[str]:
        advance = self.kernel.advance
        return [advance(p, v.dtype, index, s * times) for p, v, s in zip(pointers, self.views, strides)]

    def nest(self, depth: int, pointers: list[str], totals: dict[tuple[Step, int], Variable]) -> None:
        kernel = self.kernel
        starting = [step for step, i in self.reductions.items() if self.level(i) == depth]
        for step in starting:
            for _, _, rows in self.blocks:
                start = kernel.constant(REDUCTIONS[step.op][2], step.dtype, rows * self.row[0])
                totals[step, rows] = Variable(start)
        if depth < len(self.outer):
            count, strides = self.outer[depth]
            with kernel.loop(count) as index:
                self.nest(depth + 1, self.moved(pointers, index, strides), totals)
        else:
            for first, repeats, rows in self.blocks:
                base = self.moved(pointers, first, self.inner[1])
                fixed = {s: self.load(i, base, rows) for s, i in self.reads.items() if not self.inner[1][i]}
                with kernel.loop(repeats) as index:
                    self.body(self.moved(base, index, self.inner[1], rows), rows, fixed, totals)
        for step in starting:
            self.finish(step, pointers, [(totals[step, rows].get(), rows) for _, _, rows in self.blocks])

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
