"""From steps to tasks: kernels and NumPy calls on views of buffers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from ...ops import Op, Params, arithmetic, reductions
from ...ops.indexing import ARRAY, Index, getitem, scatter
from ...ops.shape import astype, reshape
from ...ops.updates import setitem
from ...program.rewrites import number
from ...program.steps import CHECK, CONSTANT, INPUT, Shape, Step
from . import factoring
from .gathering import Mode, indexed_task
from .ir import BOOL, F64, Kernel, blocks
from .loops import domain, loop_task, with_reduced_axes
from .memory import Buffer, Task, View, kernel_task
from .operations import LU, LU_SOLVE, REDUCTIONS, Role, role
from .pieces import Box, Piece, box_of, filling, grid, lazy_steps, placements, whole_box
from .products import product_task
from .scalars import scalar_task
from .schedule import is_table, schedule
from .tiling import Region, parallel_region, split
from .transposing import is_transposed, transposing_task


def _resized(shape: Shape, axis: int | None, length: int) -> Shape:
    return tuple(length if i == axis else n for i, n in enumerate(shape))


def _check(ok: View, *_: View) -> Kernel:
    kernel = Kernel()
    kernel.fail_unless(kernel.load(kernel.operand(0), BOOL, [0]))
    return kernel


class Lowering:
    """`views` says where each step's value is. Steps that are entered beforehand are written there.

    The tasks of one that has a `parent` run many times: for each tile, or for each round of a loop.
    """

    def __init__(
        self, views: dict[Step, View], parent: Lowering | None = None, in_tile: bool = False
    ) -> None:
        self.views, self.parent, self.in_tile = views, parent, in_tile
        self.tasks: list[Task] = []
        self.roles: dict[Step, Role] = {}
        self.invariant: set[Buffer] = set()  # the parent's, which hold the same each time
        self.hoisted: list[View] = []  # the copies of those that the parent made for this one
        self._lazy: set[Step] = set()
        self._copies: dict[View, View] = {}

    def program(self, steps: Sequence[Step], results: Sequence[Step]) -> None:
        self.roles.update((step, role(step)) for step in steps)
        self._lazy = lazy_steps(steps, self.roles, results)
        self._place_pieces(steps)
        parts = [list(steps)] if self.in_tile else split(steps, self.roles, self._lazy)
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
            if step in self._lazy:
                self._assemble(step)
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

    def ordered(self, view: View) -> View:
        """A copy in C order. It is made once, and outside of any tile or loop in which it does not change."""
        if view not in self._copies:
            if self.parent and view.buffer in self.invariant and not view.per_tile:
                self._copies[view] = self.parent.ordered(view)
                self.hoisted.append(self._copies[view])
                self.invariant.add(self._copies[view].buffer)
            else:
                self._copies[view] = self.copy(view, View.whole(view.shape, view.dtype))
        return self._copies[view]

    def copy(self, view: View, target: View, add: bool = False) -> View:
        """Copy or add `view` to `target`."""
        if not add and is_transposed(view, target):
            self.tasks.append(transposing_task(view, target))
        elif add or view != target:
            args = tuple(map(self.stand_in, [view, target] if add else [view]))
            step = Step(arithmetic.add if add else arithmetic.positive, args, {}, target.shape, target.dtype)
            self.views[step] = target
            self._new_steps([step], [step])
        return target

    def _clear(self, view: View) -> None:
        self.copy(View.holding(view.dtype.type(0)), view)

    # Steps, by their role

    def _untiled(self, steps: Sequence[Step], wanted: set[Step]) -> None:
        groups = schedule(steps, self.roles)
        stored = set(wanted)
        stored.update(step.args[0] for step in steps if self.roles[step] == "view")
        for group in groups:
            stored.update(_operands(group))
        for group in groups:
            self._group(group, stored)

    def _new_steps(self, group: list[Step], stored: Container[Step]) -> None:
        self.roles.update((step, role(step)) for step in group)
        self._group(group, stored)

    def _group(self, group: list[Step], stored: Container[Step]) -> None:
        loops = self.roles[group[0]] in ("map", "reduce")
        if loops and self._lazy and self._by_cells(group, stored):
            return
        if not self.in_tile and (region := parallel_region(group, self.roles)):
            self._region(region, stored)
        elif loops:
            reads = {arg: self.view(arg) for arg in _operands(group) if number(arg) is None}
            writes = {step: self.view(step) for step in group if step in stored}
            self.tasks.append(
                (scalar_task if is_table(group, self.roles) else loop_task)(group, reads, writes)
            )
        elif self.roles[group[0]] != "pieces":
            self._single(group[0])
        elif group[0] not in self._lazy:
            self._assemble(group[0])

    def _single(self, step: Step) -> None:
        reads, out, kind = [self.view(arg) for arg in step.args], self.view(step), self.roles[step]
        if kind == "product":
            self.tasks.append(product_task(reads[0], reads[1], out, self.ordered))
        elif kind == "gather":
            self._indexed(step, "read", reads[0], step.params["index"], reads[1:], out)
        elif kind == "update":
            self._move(reads[0], out)
            self._indexed(step, "write", out, step.params["index"], reads[2:], reads[1])
        elif step.op is LU:
            n = reads[0].shape[-1]
            if out.shape[-2] > n:
                self._clear(out)
            self.copy(reads[0], out.indexed((..., slice(n), slice(n))))
            self._kernel(step, kernel_task(factoring.factor, [], [out], n, step.params["pivoting"]))
        elif step.op is LU_SOLVE:
            work = View.whole((out.shape[-2], min(out.shape[-1], factoring.solving_width())), F64)
            self._kernel(step, kernel_task(factoring.solve, reads, [out, work], step.params["transposed"]))
        elif step.op is CHECK:
            self._kernel(step, kernel_task(_check, reads, []))
        else:
            self.tasks.append(Task(reads, [out], step=step, operands=reads))

    def _kernel(self, step: Step, task: Task) -> None:
        """Add one that may fail, with what Python needs to raise the step's own error."""
        shown = (step, *step.args[1:]) if step.op is setitem else step.args  # which lets go of the old array
        task.step, task.operands = step, [self.view(x) for x in shown]
        task.work = task.work or step.size * sum(step.shape[-1:])
        self.tasks.append(task)

    def _indexed(
        self, step: Step, mode: Mode, table: View, index: Index, arrays: list[View], values: View
    ) -> None:
        if arrays:
            self._kernel(step, indexed_task(mode, table, index, arrays, values))
        else:
            self.copy(values, table.indexed(index), add=mode == "add")

    def _move(self, source: View, target: View) -> None:
        """A copy that is skipped if the target can take over the source's memory."""
        if source.is_whole() and target.is_whole() and source.dtype == target.dtype:
            old = self.stand_in(source)
            new = Step(arithmetic.positive, (old,), {}, target.shape, target.dtype)
            self.tasks.append(replace(loop_task([new], {old: source}, {new: target}), move=True))
        else:
            self.copy(source, target)

    # Values made of pieces

    def _place_pieces(self, steps: Sequence[Step]) -> None:
        """Have loops write what is to be concatenated straight to its place."""
        for step in reversed(steps):
            if self.roles[step] == "pieces" and step.op is not scatter and step not in self._lazy:
                out = self.view(step)
                for piece, index in zip(step.args, placements(step)):
                    source = (
                        piece.args[0]
                        if piece.op is reshape and piece.args[0].shape == _squeezed(piece)
                        else piece
                    )
                    if (
                        self.roles[source] == "map"
                        and source not in self.views
                        and source.dtype == step.dtype
                    ):
                        place = out.indexed(index)
                        self.views[source] = place if source is piece else place.reshaped(source.shape)

    def _assemble(self, step: Step) -> None:
        reads, out = [self.view(arg) for arg in step.args], self.view(step)
        indices = placements(step)
        arrays = iter(reads[len(indices) :])
        if step.op is scatter:
            self._clear(out)
        for i, (piece, index) in enumerate(zip(reads, indices)):
            own = [next(arrays) for part in index if part is ARRAY]
            self._indexed(
                step, "add" if step.op is scatter and (i or own) else "write", out, index, own, piece
            )

    def _pieces(self, step: Step) -> list[Piece]:
        if step not in self._lazy or step in self.views:
            return [Piece(whole_box(step.shape), self.view(step))]
        if step.op is getitem:
            box = box_of(step.params["index"], step.args[0].shape) or ()
            return [part for piece in self._pieces(step.args[0]) if (part := piece.within(box))]
        pieces = []
        for arg, index in zip(step.args, placements(step)):
            box = box_of(index, step.shape) or ()
            if arg.shape == tuple(map(len, box)) and arg.dtype == step.dtype:
                pieces += [piece.moved_to(box) for piece in self._pieces(arg)]
            else:
                pieces.append(filling(self.view(arg), index, box))
        return pieces

    def _by_cells(self, group: list[Step], stored: Container[Step]) -> bool:
        """Run a loop cell by cell, if it reads pieces and there are few enough cells."""
        shape, operands = domain(group[0]), _operands(group)
        pieces = {arg: self._pieces(arg) for arg in operands if arg in self._lazy and arg not in self.views}
        if not pieces or not (spans := grid(shape, itertools.chain(*pieces.values()))):
            return False
        targets = {step: self.view(step) for step in group if step in stored}
        partials = {}  # a reduction has an entry for each cell along the axes that it removes
        for step in targets:
            if step.op in REDUCTIONS:
                lost = step.params["axis"]
                if any(len(spans[axis]) > 1 for axis in lost):
                    each = tuple(len(spans[axis]) if axis in lost else n for axis, n in enumerate(shape))
                    targets[step] = partials[step] = View.whole(each, step.dtype)
                else:
                    targets[step] = with_reduced_axes(targets[step], step)
        for cell in itertools.product(*map(enumerate, spans)):
            box, body = tuple(span for _, span in cell), list[Step]()
            clones = {arg: self._in_cell(arg, pieces.get(arg), shape, box, body) for arg in operands}
            for step in group:
                lost = step.params["axis"] if step.op in REDUCTIONS else ()
                part = [range(i, i + 1) if axis in lost else span for axis, (i, span) in enumerate(cell)]
                params = {"axis": lost, "keepdims": True} if step.op in REDUCTIONS else step.params
                args = tuple(clones[arg] for arg in step.args)
                clones[step] = Step(step.op, args, params, tuple(map(len, part)), step.dtype)
                body.append(clones[step])
                if step in targets:
                    self.views[clones[step]] = targets[step].indexed([slice(r.start, r.stop) for r in part])
            self._new_steps(body, self.views)
        for step, partial in partials.items():
            self._reduce(step, step.op, partial, step.params)
        return True

    def _in_cell(self, x: Step, pieces: list[Piece] | None, shape: Shape, box: Box, body: list[Step]) -> Step:
        """An operand in one cell. The steps that add up its pieces go into `body`."""
        if pieces is None:
            pieces = [Piece(whole_box(shape), self.view(x).broadcast(shape))]
        parts = [self.stand_in(part.view, x) for piece in pieces if (part := piece.within(box))]
        if not parts:
            zero = self.stand_in(View.holding(x.dtype.type(0)).broadcast(tuple(map(len, box))))
            zero.op, zero.value = CONSTANT, x.dtype.type(0)
            return zero
        total = parts[0]
        if total.dtype != x.dtype:
            body.append(total := Step(astype, (total,), {}, total.shape, x.dtype))
        for part in parts[1:]:
            body.append(total := Step(arithmetic.add, (total, part), {}, total.shape, x.dtype))
        return total

    def _reduce(self, step: Step, op: Op, partial: View, params: Params) -> None:
        total = Step(op, (self.stand_in(partial),), params, step.shape, step.dtype)
        self.views[total] = self.view(step)
        self._new_steps([total], [total])

    # Tiles

    def _region(self, region: Region, wanted: Container[Step]) -> None:
        m, tile, cuts = region
        outside = {arg: self.view(arg) for arg in _operands(cuts)}
        outputs = {
            step: View.whole((-(-m // tile), *step.shape), step.dtype)
            if cut.result is None
            else self.views.setdefault(step, View.whole(step.shape, step.dtype))
            for step, cut in cuts.items()
            if step in wanted
        }
        task = Task([*outside.values()], [*outputs.values()], work=m * len(cuts))
        for first, count, length in blocks(m, tile):
            inner = self._tile(region, outside, outputs, first, length)
            task.tiles.append((count, inner.tasks))
            task.reads += [view for t in inner.tasks for view in t.reads if view.buffer.content is not None]
            task.reads += inner.hoisted
        self.tasks.append(task)
        for step, partial in outputs.items():
            if cuts[step].result is None:
                op = step.op if step.op in REDUCTIONS else reductions.total
                self._reduce(step, op, partial, {"axis": (0,), "keepdims": False})

    def _tile(
        self, region: Region, outside: dict[Step, View], outputs: dict[Step, View], first: int, length: int
    ) -> Lowering:
        """The tasks for tiles of this length, the first of which starts at `first`."""

        def part(view: View, axis: int | None) -> View:
            stride = 0 if axis is None else view.strides[axis]
            shape = _resized(view.shape, axis, length)
            return replace(view, shape=shape, offset=view.offset + first * stride, per_tile=length * stride)

        inner = Lowering({}, self, in_tile=True)
        inner.invariant = {view.buffer for view in outside.values()}
        clones: dict[tuple[Step, int | None], Step] = {}
        results = []
        for step, cut in region.cuts.items():
            for arg, axis in zip(step.args, cut.operands):
                if (arg, axis) not in clones:
                    clones[arg, axis] = inner.stand_in(part(outside[arg], axis), arg)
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
        return inner


def _operands(group: Iterable[Step]) -> dict[Step, None]:
    """What the steps read besides each other, in order."""
    members = set(group)
    return dict.fromkeys([arg for step in group for arg in step.args if arg not in members])


def _squeezed(step: Step) -> Shape:
    return tuple(n for n in step.shape if n != 1)
