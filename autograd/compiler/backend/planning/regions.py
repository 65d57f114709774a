"""Tasks for a region of steps that runs tile by tile."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import replace
from typing import TYPE_CHECKING

from ....ops import arithmetic, reductions
from ....program.steps import Shape, Step
from ..kernels.ir import blocks
from ..memory import Task, View
from ..operations import REDUCTIONS
from .cuts import Region
from .schedule import operands_of

if TYPE_CHECKING:
    from .lowering import Lowering


def _resized(shape: Shape, axis: int | None, length: int) -> Shape:
    return tuple(length if i == axis else n for i, n in enumerate(shape))


def lower_region(lowering: Lowering, region: Region, wanted: Container[Step]) -> None:
    m, tile, cuts = region
    outside = {arg: lowering.view(arg) for arg in operands_of(cuts)}
    outputs = {
        step: View.whole((-(-m // tile), *step.shape), step.dtype)
        if cut.result is None
        else lowering.views.setdefault(step, View.whole(step.shape, step.dtype))
        for step, cut in cuts.items()
        if step in wanted
    }
    task = Task([*outside.values()], [*outputs.values()], work=m * len(cuts))
    for first, count, length in blocks(m, tile):
        inner = _tile(lowering, region, outside, outputs, first, length)
        task.tiles.append((count, inner.tasks))
        task.reads += [view for t in inner.tasks for view in t.reads if view.buffer.content is not None]
        task.reads += inner.hoisted
    lowering.tasks.append(task)
    for step, partial in outputs.items():
        if cuts[step].result is None:
            op = step.op if step.op in REDUCTIONS else reductions.total
            lowering.reduce(step, op, partial, {"axis": (0,), "keepdims": False})


def _tile(
    lowering: Lowering,
    region: Region,
    outside: dict[Step, View],
    outputs: dict[Step, View],
    first: int,
    length: int,
) -> Lowering:
    """The tasks for tiles of this length, the first of which starts at `first`."""

    def part(view: View, axis: int | None) -> View:
        stride = 0 if axis is None else view.strides[axis]
        shape = _resized(view.shape, axis, length)
        return replace(view, shape=shape, offset=view.offset + first * stride, per_tile=length * stride)

    inner = lowering.nested(in_tile=True)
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
            if lowering.roles[step] == "view":
                clone = clones[step, -1] = Step(arithmetic.positive, (clone,), {}, clone.shape, clone.dtype)
            out, size = outputs[step], math.prod(step.shape)
            partial = cut.result is None and replace(out.indexed([first // region.tile]), per_tile=size)
            inner.views[clone] = partial or part(out, cut.result)
            results.append(clone)
    inner.program(list(clones.values()), results)
    return inner
