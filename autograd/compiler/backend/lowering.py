"""From steps to tasks: kernels and NumPy calls on views of buffers."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import replace

from ...ops import arithmetic, reductions
from ...ops.linalg import matmul
from ...ops.shape import concatenate
from ...program.rewrites import number
from ...program.steps import CHECK, CONSTANT, INPUT, Shape, Step
from .ir import BOOL, Kernel, blocks
from .loops import loop_task, revisited
from .memory import Task, View
from .operations import REDUCTIONS, Role, for_blas, role
from .products import product_task
from .rows import rows_task
from .scalars import scalar_task
from .schedule import is_table, schedule
from .tiling import Region, parallel_region, split
from .transposing import is_transposed, transposing_task


def _given(view: View, weak: bool = False) -> Step:
    return Step(INPUT, (), {}, view.shape, view.dtype, weak)


def _resized(shape: Shape, axis: int | None, length: int) -> Shape:
    return tuple(length if i == axis else n for i, n in enumerate(shape))


class Lowering:
    """`views` says where each step's value is. Steps that are entered beforehand are written there."""

    def __init__(self, views: dict[Step, View], in_tile: bool = False) -> None:
        self.views, self.in_tile = views, in_tile
        self.tasks: list[Task] = []
        self.roles: dict[Step, Role] = {}

    def program(self, steps: Sequence[Step], results: Sequence[Step]) -> None:
        self.roles.update((step, role(step)) for step in steps)
        parts = [list(steps)] if self.in_tile else split(steps, self.roles)
        wanted, later = set(results), []
        for part in reversed(parts):
            later.append(set(wanted))
            if part is not parts[0]:
                wanted.update(
                    arg for step in (part.cuts if isinstance(part, Region) else part) for arg in step.args
                )
        for part, wanted in zip(parts, reversed(later)):
            if isinstance(part, Region):
                self._region(part, wanted)
            else:
                self._untiled(part, wanted)

    def view(self, step: Step) -> View:
        """Where a step's value is, or is to go."""
        pending = []
        while step not in self.views and self.roles.get(step) == "view":
            pending.append(step)
            step = step.args[0]
        if step not in self.views:
            self.views[step] = (
                View.holding(step.value) if step.op is CONSTANT else View.whole(step.shape, step.dtype)
            )
        view = self.views[step]
        for step in reversed(pending):
            try:
                view = view.seen_by(step)
            except ValueError:
                view = self.copy(view).seen_by(step)
            self.views[step] = view
        return view

    def copy(self, view: View, target: View | None = None, add: bool = False) -> View:
        """Copy or add `view` to `target`, by default a new buffer."""
        target = target or View.whole(view.shape, view.dtype)
        if is_transposed(view) and not add and target.shape == view.shape and target.strides[1] == 1:
            self.tasks.append(transposing_task(view, target))
            return target
        reads = {_given(v): v for v in ([view, target] if add else [view])}
        step = Step(
            arithmetic.add if add else arithmetic.positive, tuple(reads), {}, target.shape, target.dtype
        )
        self._group([step], reads, {step: target})
        return target

    def _ordered(self, view: View) -> View:
        plain = View.whole(view.shape, view.dtype).strides_over(view.shape)
        return view if view.strides_over(view.shape) == plain else self.copy(view)

    def _untiled(self, steps: Sequence[Step], wanted: set[Step]) -> None:
        groups = schedule(steps, self.roles)
        stored = set(wanted)
        stored.update(step.args[0] for step in steps if self.roles[step] == "view")
        outside = []
        for group in groups:
            members = set(group)
            outside.append(dict.fromkeys(arg for step in group for arg in step.args if arg not in members))
            stored.update(outside[-1])
        for group, operands in zip(groups, outside):
            if not self.in_tile and (region := parallel_region(group, self.roles)):
                self._region(region, stored)
            elif self.roles[group[0]] in ("map", "reduce"):
                reads = {arg: self.view(arg) for arg in operands if number(arg) is None}
                self._group(group, reads, {step: self.view(step) for step in group if step in stored})
            else:
                self._single(group[0])

    def _group(self, steps: list[Step], reads: dict[Step, View], writes: dict[Step, View]) -> None:
        if role(steps[0]) == "python":  # a copy, of a dtype that has no native form
            self.tasks.append(Task([*reads.values()], [*writes.values()], step=steps[0]))
        elif steps[0] in self.roles and is_table(steps, self.roles):
            self.tasks.append(scalar_task(steps, reads, writes))
        else:
            for step in revisited(steps, reads, writes):
                self.copy(View.holding(step.dtype.type(REDUCTIONS[step.op][2])), writes[step])
            self.tasks.append(loop_task(steps, reads, writes))

    def _single(self, step: Step) -> None:
        reads, out, kind = [self.view(arg) for arg in step.args], self.view(step), self.roles[step]
        if kind == "product" and (self.in_tile or not for_blas(step)):
            self.tasks.append(product_task(reads[0], reads[1], out, self.copy))
        elif kind == "rows":
            self.tasks.append(rows_task(step, self._ordered(reads[0]), self._ordered(reads[1]), out))
        elif kind == "pieces" and step.op is concatenate:
            axis, start = step.params["axis"], 0
            for piece in reads:
                self.copy(
                    piece, out.indexed((slice(None),) * axis + (slice(start, start + piece.shape[axis]),))
                )
                start += piece.shape[axis]
        elif kind == "pieces":
            self.copy(View.holding(step.dtype.type(0)), out)
            for piece, index in zip(reads, step.params["indices"]):
                self.copy(piece, out.indexed(index), add=True)
        elif step.op is CHECK:
            kernel = Kernel()
            kernel.fail_unless(kernel.load(kernel.operand(0), BOOL, [0]))
            self.tasks.append(Task(reads, [], kernel, step))
        else:
            self.tasks.append(Task(reads, [out], step=step))

    def _region(self, region: Region, wanted: Container[Step]) -> None:
        m, tile, cuts = region
        outside = {arg: self.view(arg) for step in cuts for arg in step.args if arg not in cuts}
        outputs = {
            step: View.whole((-(-m // tile), *step.shape), step.dtype)
            if cut.result is None
            else self._own(step)
            for step, cut in cuts.items()
            if step in wanted
        }
        task = Task([*outside.values()], [*outputs.values()], work=m * len(cuts))
        for first, count, length in blocks(m, tile):
            body = self._tile(region, outside, outputs, first, length)
            task.tiles.append((count, body))
            task.reads += [view for inner in body for view in inner.reads if view.buffer.content is not None]
        self.tasks.append(task)
        for step, partial in outputs.items():
            if cuts[step].result is None:
                op, each = reductions.total if step.op is matmul else step.op, _given(partial)
                total = Step(op, (each,), {"axis": (0,), "keepdims": False}, step.shape, step.dtype)
                self._group([total], {each: partial}, {total: self.view(step)})

    def _own(self, step: Step) -> View:
        return self.views.setdefault(step, View.whole(step.shape, step.dtype))

    def _tile(
        self, region: Region, outside: dict[Step, View], outputs: dict[Step, View], first: int, length: int
    ) -> list[Task]:
        """The tasks for tiles of this length, the first of which starts at `first`."""

        def part(view: View, axis: int | None) -> View:
            stride = 0 if axis is None else view.strides[axis]
            shape = _resized(view.shape, axis, length)
            return replace(view, shape=shape, offset=view.offset + first * stride, per_tile=length * stride)

        inner = Lowering({}, in_tile=True)
        clones: dict[tuple[Step, int | None], Step] = {}
        results = []
        for step, cut in region.cuts.items():
            for arg, axis in zip(step.args, cut.operands):
                if (arg, axis) not in clones:
                    view = part(outside[arg], axis)
                    clone = clones[arg, axis] = _given(view, arg.weak)
                    inner.views[clone] = view
                    if (value := number(arg)) is not None:
                        clone.op, clone.value = CONSTANT, value
            args = tuple(clones[pair] for pair in zip(step.args, cut.operands))
            clone = Step(step.op, args, step.params, _resized(step.shape, cut.result, length), step.dtype)
            clones[step, cut.result] = clone
            if step in outputs:
                if self.roles[step] == "view":
                    clone = clones[step, -1] = Step(
                        arithmetic.positive, (clone,), {}, clone.shape, clone.dtype
                    )
                out, size = outputs[step], math.prod(step.shape)
                partial = cut.result is None and replace(out.indexed([first // region.tile]), per_tile=size)
                inner.views[clone] = partial or part(out, cut.result)
                results.append(clone)
        inner.program(list(clones.values()), results)
        return inner.tasks
