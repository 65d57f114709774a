"""Values that are put together from pieces, as by concatenate, roll, pad and the gradients of slices.

If only loops read such a value, it is never stored. Each loop is cut along the edges of the pieces into
cells, and in each cell it reads the pieces themselves.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....ops.indexing import Index, getitem
from ....ops.shape import along, concatenate
from ....program.steps import Shape, Step
from ..kernels.loops import domain
from ..memory import View, spelled_out
from ..operations import PACK, Role

MIN_LAZY_SIZE = 512  # elements; smaller values are not worth a kernel for each cell
MIN_LAZY_ROW = 16  # elements along the last axis of the widest piece
MAX_CELLS = 27

Box = tuple[range, ...]


class Piece(NamedTuple):
    """Where pieces overlap, they add up. Where there is none, the value is 0."""

    box: Box
    view: View

    def within(self, box: Box) -> Piece | None:
        """The part that lies in `box`, counted from its corner."""
        common = [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(self.box, box)]
        if not all(common):
            return None
        view = self.view.indexed(
            [slice(c.start - a.start, c.stop - a.start) for c, a in zip(common, self.box)]
        )
        return Piece(tuple(range(c.start - b.start, c.stop - b.start) for c, b in zip(common, box)), view)

    def moved_to(self, box: Box) -> Piece:
        return Piece(
            tuple(range(a.start + b.start, a.stop + b.start) for a, b in zip(self.box, box)), self.view
        )


def whole_box(shape: Shape) -> Box:
    return tuple(map(range, shape))


def box_of(index: Index, shape: Shape) -> Box | None:
    """The entries that a basic index picks, if they are side by side and no axis is added."""
    parts = spelled_out(index, len(shape))
    if not all(
        type(part) is slice and part.step in (None, 1) or isinstance(part, int | np.integer) for part in parts
    ):
        return None
    picks = [range(n)[part] for n, part in zip(shape, parts)]
    return tuple(pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks)


def filling(view: View, index: Index, box: Box) -> Piece:
    """`view` as it is assigned to that index."""
    sliced = [type(part) is slice for part in spelled_out(index, len(box))]
    strides = iter(view.strides_over(tuple(len(span) for span, kept in zip(box, sliced) if kept)))
    spread = tuple(next(strides) if kept else 0 for kept in sliced)
    return Piece(box, replace(view, shape=tuple(map(len, box)), strides=spread))


def placements(step: Step) -> Sequence[Index]:
    """The index at which each piece goes."""
    if step.op is PACK:
        return list(np.ndindex(step.shape))
    if step.op is concatenate:
        axis = step.params["axis"]
        edges = itertools.accumulate((arg.shape[axis] for arg in step.args), initial=0)
        return [along(axis, slice(*span)) for span in itertools.pairwise(edges)]
    indices: Sequence[Index] = step.params["indices"]
    return indices


def _has_few_boxes(step: Step) -> bool:
    if step.size < MIN_LAZY_SIZE or len(step.args) > MAX_CELLS or step.op is PACK:
        return False
    boxes = [box_of(index, step.shape) for index in placements(step)]
    return all(boxes) and max(len(box[-1]) for box in boxes if box) >= min(MIN_LAZY_ROW, step.shape[-1])


def _is_crop(step: Step) -> bool:
    x = step.args[0]
    return bool(step.ndim == x.ndim and step.size and box_of(step.params["index"], x.shape))


def lazy_steps(steps: Sequence[Step], roles: dict[Step, Role], results: Iterable[Step]) -> set[Step]:
    """The values made of pieces, and the slices of those, that only loops read."""
    lazy: set[Step] = set()
    for step in steps:
        cropped = roles[step] == "view" and step.op is getitem and step.args[0] in lazy and _is_crop(step)
        if cropped or (roles[step] == "pieces" and _has_few_boxes(step)):
            lazy.add(step)
    lazy.difference_update(results)
    for step in reversed(steps if lazy else []):
        if step not in lazy:
            loops = roles[step] in ("map", "reduce")
            lazy.difference_update([arg for arg in step.args if not (loops and arg.shape == domain(step))])
    return lazy


def grid(shape: Shape, pieces: Iterable[Piece]) -> list[list[range]] | None:
    """For each axis, the spans between the pieces' edges. None if that makes too many cells."""
    edges = [{0, n} for n in shape]
    for piece in pieces:
        for found, span in zip(edges, piece.box):
            found.update((span.start, span.stop))
    spans = [list(itertools.starmap(range, itertools.pairwise(sorted(found)))) for found in edges]
    return spans if math.prod(map(len, spans)) <= MAX_CELLS else None
