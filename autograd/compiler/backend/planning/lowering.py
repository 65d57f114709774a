"""From steps to tasks: kernels and NumPy calls on views of buffers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from ....ops import Op, Params, arithmetic
from ....ops.indexing import Index, getitem
from ....program.rewrites import number
from ....program.steps import CHECK, CONSTANT, INPUT, Step
from ..kernels import factoring
from ..kernels.gathering import Mode, indexed_task
from ..kernels.ir import BOOL, F64, Kernel
from ..kernels.loops import loop_task
from ..kernels.products import product_task
from ..kernels.running import running
from ..kernels.scalars import scalar_task
from ..kernels.transposing import is_transposed, transposing_task
from ..memory import Buffer, Task, View, kernel_task
from ..operations import ADD_AT, LU, LU_SOLVE, SMALL_PART, STORED, TRIANGULAR, Role, role
from .assembling import assemble, lower_by_cells, place_pieces, put_pieces
from .cuts import Region
from .looping import lower_loop
from .pieces import lazy_steps
from .regions import lower_region
from .schedule import is_table, operands_of, schedule
from .sharing import parallel_region
from .tiling import split


def _check(ok: View, *_: View) -> Kernel:
    kernel = Kernel()
    kernel.fail_unless(kernel.load(kernel.operand(0), BOOL, [0]))
    return kernel


class Lowering:
    """`views` says where each step's value is. Steps that are entered beforehand are written there.

    The tasks of one that has a `parent` run many times: for each tile, or for each round of a loop.
    """

    def __init__(
        self, free_bases: Iterator[int], parent: Lowering | None = None, in_tile: bool = False
    ) -> None:
        self.free_bases, self.parent, self.in_tile = free_bases, parent, in_tile
        self.views: dict[Step, View] = {}
        self.tasks: list[Task] = []
        self.roles: dict[Step, Role] = {}
        self.invariant: set[Buffer] = set()  # the parent's, which hold the same each time
        self.hoisted: list[View] = []  # the copies of those that the parent made for this one
        self.lazy: set[Step] = set()
        self._small_parts: dict[Step, list[Step]] = defaultdict(list)
        self._copies: dict[View, View] = {}

    def program(self, steps: Sequence[Step], results: Sequence[Step], batch: int = 0) -> None:
        """`batch` is the length of an axis that is worth sharing among the cores even if it is short."""
        self.roles.update((step, role(step)) for step in steps)
        self.lazy = lazy_steps(steps, self.roles, results)
        place_pieces(self, steps)
        for step in steps:
            if (
                step.op is getitem
                and self.roles[step] == "view"
                and SMALL_PART * step.size <= step.args[0].size
            ):
                self._small_parts[step.args[0]].append(step)
        parts = [list(steps)] if self.in_tile else split(steps, self.roles, self.lazy, batch)
        wanted, later = set(results), []
        for part in reversed(parts):
            later.append(set(wanted))
            if part is not parts[0]:
                wanted.update(
                    arg for step in (part.cuts if isinstance(part, Region) else part) for arg in step.args
                )
        for part, wanted in zip(parts, reversed(later)):
            if isinstance(part, Region):
                lower_region(self, part, wanted)
            else:
                self._untiled(part, wanted)

    def nested(self, in_tile: bool) -> Lowering:
        return Lowering(self.free_bases, self, in_tile)

    # Where values are

    def view(self, step: Step) -> View:
        """Where a step's value is, or is to go."""
        if view := self.views.get(step):
            return view
        pending = []
        while step not in self.views and self.roles.get(step) == "view":
            pending.append(step)
            step = step.args[0]
        if step not in self.views:
            self.views[step] = (
                View.holding(step.value) if step.op is CONSTANT else View.whole(step.shape, step.dtype)
            )
            if step in self.lazy:
                assemble(self, step)
        view = self.views[step]
        for step in reversed(pending):
            try:
                view = view.seen_by(step)
            except ValueError:
                view = self.ordered(view).seen_by(step)
            self.views[step] = view
        return view

    def stand_in(self, view: View, like: Step | None = None) -> Step:
        """A step for what `view` shows. It is a number in the code, or weak, if `like` is."""
        step = Step(INPUT, (), {}, view.shape, view.dtype, bool(like and like.weak))
        if like and (value := number(like)) is not None:
            step.op, step.value = CONSTANT, value
        self.views[step] = view
        return step

    def _is_invariant(self, view: View) -> bool:
        return view.buffer in self.invariant and not view.per_tile

    def ordered(self, view: View) -> View:
        """A copy in C order. It is made once, and outside of any tile or loop in which it does not change."""
        if view not in self._copies:
            if self.parent and self._is_invariant(view):
                self._copies[view] = self.parent.ordered(view)
                self.hoisted.append(self._copies[view])
                self.invariant.add(self._copies[view].buffer)
            else:
                self._copies[view] = self.copy(view, View.whole(view.shape, view.dtype))
        return self._copies[view]

    def copy(self, view: View, target: View, add: bool = False) -> View:
        """Copy or add `view` to `target`."""
        if add or view != target:
            args = tuple(map(self.stand_in, [view, target] if add else [view]))
            step = Step(arithmetic.add if add else arithmetic.positive, args, {}, target.shape, target.dtype)
            self.views[step] = target
            self.new_steps([step], [step])
        return target

    def clear(self, view: View) -> None:
        self.copy(View.holding(view.dtype.type(0)), view)

    # Steps, by their role

    def _untiled(self, steps: Sequence[Step], wanted: set[Step]) -> None:
        groups = schedule(steps, self.roles)
        stored = set(wanted)
        stored.update(step.args[0] for step in steps if self.roles[step] == "view")
        for group in groups:
            stored.update(operands_of(group))
        for group in groups:
            self._group(group, stored)

    def new_steps(self, group: list[Step], stored: Container[Step]) -> None:
        self.roles.update((step, role(step)) for step in group)
        self._group(group, stored)

    def _group(self, group: list[Step], stored: Container[Step]) -> None:
        loops = self.roles[group[0]] in ("map", "reduce")
        if loops and self.lazy and lower_by_cells(self, group, stored):
            return
        if not self.in_tile and (region := parallel_region(group, self.roles)):
            lower_region(self, region, stored)
        elif len(group) == 1 and self._transposes(group[0]):
            self.tasks.append(transposing_task(self.view(group[0].args[0]), self.view(group[0])))
        elif loops:
            reads = {arg: self.view(arg) for arg in operands_of(group) if number(arg) is None}
            writes = {step: self.view(step) for step in group if step in stored}
            self.tasks.append(
                (scalar_task if is_table(group, self.roles) else loop_task)(group, reads, writes)
            )
        elif self.roles[group[0]] == "loop":
            lower_loop(self, group[0])
        elif self.roles[group[0]] != "pieces":
            self._single(group[0])
        elif group[0] not in self.lazy:
            assemble(self, group[0])

    def _transposes(self, step: Step) -> bool:
        copies = step.op in (arithmetic.positive, STORED) and step.ndim > 1
        return copies and is_transposed(self.view(step.args[0]), self.view(step))

    def _single(self, step: Step) -> None:
        reads, out, kind = [self.view(arg) for arg in step.args], self.view(step), self.roles[step]
        if kind == "product":
            self.tasks.append(product_task(reads[0], reads[1], out, self.ordered, self._is_invariant))
        elif kind == "gather":
            self.indexed(step, "read", reads[0], step.params["index"], reads[1:], out)
        elif kind == "update":
            self._move(step.args[0], out)
            reads = [self.view(arg) for arg in step.args]  # some may have been copied just now
            if step.op is ADD_AT:
                put_pieces(self, step, reads[1:], ["add"] * len(reads))
            else:
                self.indexed(step, "write", out, step.params["index"], reads[2:], reads[1])
        elif step.op is LU:
            n = reads[0].shape[-1]
            if out.shape[-2] > n:
                self.clear(out)
            self.copy(reads[0], out.indexed((..., slice(n), slice(n))))
            self._kernel(step, kernel_task(factoring.factor, [], [out], n, step.params["pivoting"]))
            self.tasks[-1].mended = True
        elif step.op is LU_SOLVE:
            work = View.whole((out.shape[-2], min(out.shape[-1], factoring.solving_width())), F64)
            self._kernel(step, kernel_task(factoring.solve, reads, [out, work], step.params["transposed"]))
        elif step.op is TRIANGULAR:
            self.copy(reads[1], out)
            self._kernel(
                step, kernel_task(factoring.solve_triangular, reads[:1], [out], *step.params.values())
            )
        elif kind == "running":
            self.tasks.append(
                kernel_task(running, reads, [out], step.op, step.params["axis"], work=step.size)
            )
        elif step.op is CHECK:
            self._kernel(step, kernel_task(_check, reads, []))
        else:
            self.tasks.append(Task(reads, [out], step=step, operands=reads))

    def _kernel(self, step: Step, task: Task) -> None:
        """Add one that may fail, with what Python needs to raise the step's own error."""
        shown = (
            (step, *step.args[1:]) if self.roles[step] == "update" else step.args
        )  # which lets go of the old array
        task.step, task.operands = step, [self.view(x) for x in shown]
        task.work = task.work or step.size * sum(step.shape[-1:])
        self.tasks.append(task)

    def indexed(
        self, step: Step, mode: Mode, table: View, index: Index, arrays: list[View], values: View
    ) -> None:
        if arrays:
            self._kernel(step, indexed_task(mode, table, index, arrays, values))
        else:
            self.copy(values, table.indexed(index), add=mode == "add")

    def _move(self, x: Step, target: View) -> None:
        """A copy that is skipped if the target can take over the memory of `x`."""
        source = self.view(x)
        if source.is_whole() and target.is_whole() and source.dtype == target.dtype:
            for part in self._small_parts.pop(x, ()):  # as views, these would hold on to that memory
                self.views[part] = self.copy(self.view(part), View.whole(part.shape, part.dtype))
            old = self.stand_in(source)
            new = Step(arithmetic.positive, (old,), {}, target.shape, target.dtype)
            self.tasks.append(replace(loop_task([new], {old: source}, {new: target}), move=True))
        else:
            self.copy(source, target)

    def reduce(self, step: Step, op: Op, partial: View, params: Params) -> None:
        total = Step(op, (self.stand_in(partial),), params, step.shape, step.dtype)
        self.views[total] = self.view(step)
        self.new_steps([total], [total])
