"""Tasks for values made of pieces: they are stored, or the loops that read them run cell by cell."""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from ....ops import arithmetic
from ....ops.indexing import ARRAY, getitem, scatter
from ....ops.shape import astype, reshape
from ....program.steps import CONSTANT, Shape, Step
from ..kernels.gathering import Mode
from ..kernels.loops import domain, with_reduced_axes
from ..memory import View
from ..operations import REDUCTIONS
from .pieces import Box, Piece, box_of, filling, grid, placements, whole_box
from .schedule import operands_of

if TYPE_CHECKING:
    from .lowering import Lowering


def place_pieces(lowering: Lowering, steps: Sequence[Step]) -> None:
    """Have what is to be concatenated written straight to its place."""

    def is_joined(step: Step) -> bool:
        return lowering.roles[step] == "pieces" and step.op is not scatter and step not in lowering.lazy

    for step in filter(is_joined, reversed(steps)):
        out = lowering.view(step)
        for piece, index in zip(step.args, placements(step)):
            source = (
                piece.args[0] if piece.op is reshape and piece.args[0].shape == _squeezed(piece) else piece
            )
            if source.dtype == step.dtype and (lowering.roles[source] == "map" or is_joined(source)):
                lowering.views.setdefault(source, out.indexed(index).reshaped(source.shape))


def assemble(lowering: Lowering, step: Step) -> None:
    reads = [lowering.view(arg) for arg in step.args]
    modes: list[Mode] = ["write"] * len(reads)
    if step.op is scatter:
        lowering.clear(lowering.view(step))
        modes = ["add" if i or ARRAY in index else "write" for i, index in enumerate(placements(step))]
    put_pieces(lowering, step, reads, modes)


def put_pieces(lowering: Lowering, step: Step, reads: list[View], modes: Sequence[Mode]) -> None:
    """`reads` are the pieces, and then the arrays of their indices."""
    indices = placements(step)
    out, arrays = lowering.view(step), iter(reads[len(indices) :])
    for piece, index, mode in zip(reads, indices, modes):
        lowering.indexed(step, mode, out, index, [next(arrays) for part in index if part is ARRAY], piece)


def _pieces(lowering: Lowering, step: Step) -> list[Piece]:
    if step not in lowering.lazy or step in lowering.views:
        return [Piece(whole_box(step.shape), lowering.view(step))]
    if step.op is getitem:
        box = box_of(step.params["index"], step.args[0].shape) or ()
        return [part for piece in _pieces(lowering, step.args[0]) if (part := piece.within(box))]
    pieces = []
    for arg, index in zip(step.args, placements(step)):
        box = box_of(index, step.shape) or ()
        if arg.shape == tuple(map(len, box)) and arg.dtype == step.dtype:
            pieces += [piece.moved_to(box) for piece in _pieces(lowering, arg)]
        else:
            pieces.append(filling(lowering.view(arg), index, box))
    return pieces


def lower_by_cells(lowering: Lowering, group: list[Step], stored: Container[Step]) -> bool:
    """Run a loop cell by cell, if it reads pieces and there are few enough cells."""
    shape, operands = domain(group[0]), operands_of(group)
    pieces = {
        arg: _pieces(lowering, arg) for arg in operands if arg in lowering.lazy and arg not in lowering.views
    }
    if not pieces or not (spans := grid(shape, itertools.chain(*pieces.values()))):
        return False
    targets = {step: lowering.view(step) for step in group if step in stored}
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
        clones = {arg: _in_cell(lowering, arg, pieces.get(arg), shape, box, body) for arg in operands}
        for step in group:
            lost = step.params["axis"] if step.op in REDUCTIONS else ()
            part = [range(i, i + 1) if axis in lost else span for axis, (i, span) in enumerate(cell)]
            params = {"axis": lost, "keepdims": True} if step.op in REDUCTIONS else step.params
            args = tuple(clones[arg] for arg in step.args)
            clones[step] = Step(step.op, args, params, tuple(map(len, part)), step.dtype)
            body.append(clones[step])
            if step in targets:
                lowering.views[clones[step]] = targets[step].indexed([slice(r.start, r.stop) for r in part])
        lowering.new_steps(body, lowering.views)
    for step, partial in partials.items():
        lowering.reduce(step, step.op, partial, step.params)
    return True


def _in_cell(
    lowering: Lowering, x: Step, pieces: list[Piece] | None, shape: Shape, box: Box, body: list[Step]
) -> Step:
    """An operand in one cell. The steps that add up its pieces go into `body`."""
    if pieces is None:
        pieces = [Piece(whole_box(shape), lowering.view(x).broadcast(shape))]
    parts = [lowering.stand_in(part.view, x) for piece in pieces if (part := piece.within(box))]
    if not parts:
        zero = lowering.stand_in(View.holding(x.dtype.type(0)).broadcast(tuple(map(len, box))))
        zero.op, zero.value = CONSTANT, x.dtype.type(0)
        return zero
    total = parts[0]
    if total.dtype != x.dtype:
        body.append(total := Step(astype, (total,), {}, total.shape, x.dtype))
    for term in parts[1:]:
        body.append(total := Step(arithmetic.add, (total, term), {}, total.shape, x.dtype))
    return total


def _squeezed(step: Step) -> Shape:
    return tuple(n for n in step.shape if n != 1)
