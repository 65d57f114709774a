"""How each kind of step can be cut along an axis, and how much work it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....ops.indexing import ARRAY, Index, getitem, scatter
from ....ops.shape import broadcast_to, reshape, transpose
from ....program.steps import Shape, Step
from ..kernels.gathering import picked_axes
from ..kernels.loops import domain
from ..memory import spelled_out
from ..operations import LU_SOLVE, PACK, TRANSCENDENTAL, TRIANGULAR, Role
from .pieces import placements

MAX_TILED_WEIGHTS = 70_000  # elements in a product's other operand, which every tile reads again


class Cut(NamedTuple):
    """Along which axis a step's result and operands are cut. A result that is not cut is a partial one."""

    result: int | None
    operands: tuple[int | None, ...]


class Region(NamedTuple):
    length: int
    tile: int
    cuts: dict[Step, Cut]  # its steps, in order


def _own_axes(shape: Shape, axis: int, args: Sequence[Step]) -> tuple[int | None, ...]:
    """Each operand's axis that is this one of `shape` when broadcast, if it has the whole length."""
    own = [axis - len(shape) + arg.ndim for arg in args]
    return tuple(i if i >= 0 and arg.shape[i] == shape[axis] else None for i, arg in zip(own, args))


def product_cuts(step: Step) -> list[tuple[int, Cut]]:
    """Each length along which a product can be cut, and how: the stack's, rows, columns and terms."""
    (a, b), last = step.args, step.ndim - 1
    stack = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), 0, 0)
    kept = [i if n == length else None for i, (n, length) in enumerate(zip(step.shape, stack[:-2]))]
    return [
        *[(stack[i], Cut(axis, _own_axes(stack, i, step.args))) for i, axis in enumerate(kept)],
        (a.shape[-2], Cut(last - 1, (a.ndim - 2, None))),
        (b.shape[-1], Cut(last, (None, b.ndim - 1))),
        (a.shape[-1], Cut(None, (a.ndim - 1, b.ndim - 2))),
    ]


def _gather_cut(step: Step, m: int) -> Cut | None:
    table, *arrays = step.args
    picks = np.broadcast_shapes(*[x.shape for x in arrays])
    if m not in picks:
        return None
    _, first = picked_axes(step.params["index"], table.ndim)
    return Cut(first + picks.index(m), (None, *_own_axes(picks, picks.index(m), arrays)))


def _view_cut(step: Step, axis: int) -> Cut | None:
    x = step.args[0]
    if step.op is transpose:
        return Cut(step.params["axes"].index(axis), (axis,))
    if step.op is broadcast_to:
        return Cut(axis + step.ndim - x.ndim, (axis,))
    if step.op is reshape:  # the axis must stay whole
        before = [math.prod(step.shape[:i]) if n == x.shape[axis] else 0 for i, n in enumerate(step.shape)]
        return Cut(before.index(start), (axis,)) if (start := math.prod(x.shape[:axis])) in before else None
    whole = step.op is getitem and axis == 0 and _keeps_rows(step.params["index"], x.ndim)
    return Cut(0, (0,)) if whole else None


def _keeps_rows(index: Index, ndim: int) -> bool:
    return bool(spelled_out(index, ndim)[0] == slice(None))


def _pieces_cut(step: Step, m: int) -> Cut | None:
    if step.op is PACK or not all(x.shape[:1] == (m,) and x.ndim == step.ndim for x in (step, *step.args)):
        return None
    whole = all(_keeps_rows(i, step.ndim) and None not in i and ARRAY not in i for i in placements(step))
    return Cut(0, (0,) * len(step.args)) if whole else None


def cut_along(step: Step, role: Role, m: int, cuts: dict[Step, Cut]) -> Cut | None:
    args = step.args
    known = [cuts[arg].result if arg in cuts else None for arg in args]
    if role == "product":
        if (cut := next((cut for n, cut in product_cuts(step) if n == m), None)) is None:
            return None
        whole = [x for x, axis in zip((step, *args), (cut.result, *cut.operands)) if axis is None]
        return cut if all(x.size <= MAX_TILED_WEIGHTS for x in whole) else None
    if role == "gather":
        return _gather_cut(step, m)
    if role == "view":
        return None if known[0] is None else _view_cut(step, known[0])
    if role == "pieces":
        return _pieces_cut(step, m)
    if role not in ("map", "reduce") or m not in (shape := domain(step)):
        return None
    axis = shape.index(m)
    if role == "reduce":
        lost = step.params["axis"]
        after = axis - (0 if step.params["keepdims"] else sum(other < axis for other in lost))
        return Cut(None if axis in lost else after, (axis,))
    return Cut(axis, _own_axes(shape, axis, args))


def work_of(step: Step, role: Role) -> int:
    if role == "product":
        return math.prod(n for n, _ in product_cuts(step)) // 4
    if role == "map":
        return step.size * (10 if step.op in TRANSCENDENTAL else 1)
    if role == "pieces" and step.op is scatter and len(step.args) > len(step.params["indices"]):
        return 4 * sum(arg.size for arg in step.args)
    if step.op in (LU_SOLVE, TRIANGULAR):
        return step.size * step.shape[-2] // 4
    return step.args[0].size if role == "reduce" else 4 * step.size if role == "gather" else 0


def even_part(m: int, most: int, grain: int) -> int:
    """A multiple of `grain`, and if possible a divisor of `m`, since a remainder doubles the code."""
    most = max(grain, most - most % grain)
    return next((size for size in range(most, most // 2, -grain) if m % size == 0), most)
