"""Rules that spare copies, and let loops follow their operands' order in memory."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ....ops.arithmetic import add, multiply
from ....ops.indexing import ARRAY, getitem, scatter
from ....ops.linalg import matmul
from ....ops.shape import broadcast_to, concatenate, reshape, transpose
from ....program.rewrites import reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Step
from ..operations import ADD_AT, REDUCTIONS, SMALL_PART, role
from ..planning.pieces import box_of
from .building import permuted, reduced, stored

MIN_PICKED_ROW = 8  # entries
COLUMNS = (slice(None), ARRAY)

RULES: Rewrites[Step] = Rewrites()


def undone(program: Program, x: Step, axes: tuple[int, ...]) -> Step:
    """What gives `x`, broadcast to that many axes, when it is transposed by `axes`."""
    if not x.shape:
        return x
    back = np.argsort(axes).tolist()
    shape = (1,) * (len(axes) - x.ndim) + x.shape
    if x.op is broadcast_to:
        shape = tuple(shape[i] for i in back)
        return program.add(x.op, (undone(program, x.args[0], axes),), {"shape": shape}, shape, x.dtype)
    return permuted(program, reshaped(program, x, shape), back)


@RULES.on("elementwise")
def transpose_after_map(program: Program, step: Step) -> Step | None:
    """The result is laid out as its oldest large operand, so a gradient follows the value that it is of."""
    if transpose not in [arg.op for arg in step.args]:
        return None
    large = [arg for arg in step.args if arg.shape == step.shape and arg.op is not broadcast_to]
    if not large or role(step) != "map":
        return None
    oldest = min(large, key=lambda arg: (arg.args[0] if arg.op is transpose else arg).index)
    if oldest.op is not transpose:
        return None
    if step.ndim == 2 and (not oldest.args[0].args or any(arg.op is matmul for arg in large)):
        return None  # a matrix from outside, or a product, which would be taken again the other way round
    axes, shape = oldest.params["axes"], oldest.args[0].shape
    args = tuple(undone(program, arg, axes) for arg in step.args)
    return permuted(program, program.add(step.op, args, step.params, shape, step.dtype), axes)


@RULES.on(*REDUCTIONS)
def transpose_after_reduction(program: Program, step: Step) -> Step | None:
    x = step.args[0]
    if x.op is not transpose or x.dtype != step.dtype or role(step) != "reduce":
        return None
    axes = x.params["axes"]
    lost = tuple(sorted(axes[i] for i in step.params["axis"]))
    if step.params["keepdims"]:
        return permuted(program, reduced(program, step.op, x.args[0], lost, keepdims=True), axes)
    kept = [axis for axis in axes if axis not in lost]
    return permuted(
        program, reduced(program, step.op, x.args[0], lost), [sorted(kept).index(i) for i in kept]
    )


@RULES.on(transpose)
def transpose_before_outer_product(program: Program, step: Step) -> Step | None:
    x, axes = step.args[0], step.params["axes"]
    if x.op is not multiply or any(arg.size == x.size or arg.op is broadcast_to for arg in x.args):
        return None
    back = tuple(np.argsort(axes).tolist())
    return program.add(
        multiply, tuple(undone(program, arg, back) for arg in x.args), {}, step.shape, step.dtype
    )


@RULES.on(reshape)
def transpose_after_reshape(program: Program, step: Step) -> Step | None:
    """Axes of length 1 that come or go should not hide a transpose from the rules above."""
    x, kept = step.args[0], [axis for axis, n in enumerate(step.shape) if n != 1]
    if (
        x.op is not transpose
        or step.ndim < 3
        or [step.shape[i] for i in kept] != [n for n in x.shape if n != 1]
    ):
        return None
    sources = [axis for axis, n in zip(x.params["axes"], x.shape) if n != 1]
    axes, shape = list(range(step.ndim)), list(step.shape)
    for place, source in zip(kept, sources):
        axes[place] = kept[sorted(sources).index(source)]
        shape[axes[place]] = step.shape[place]
    return permuted(program, reshaped(program, x.args[0], tuple(shape)), axes)


@RULES.on(getitem, scatter)
def pick_rows_not_columns(program: Program, step: Step) -> Step | None:
    """Many columns are picked, as for a batch of derivatives: in the transpose, each is a run of vectors."""
    table, picked = (step.args[0], step) if step.op is getitem else (step, step.args[0])
    if step.params.get("indices", (step.params.get("index"),)) != (COLUMNS,) or role(step) == "python":
        return None
    if table.ndim != 2 or picked.shape != (table.shape[0], *step.args[1].shape) or picked.ndim != 2:
        return None
    if table.shape[0] < MIN_PICKED_ROW or picked.size < 2 * table.size:
        return None
    shape = step.shape[::-1]
    params = {"index": (ARRAY,)} if step.op is getitem else {"indices": ((ARRAY,),), "shape": shape}
    args = stored(program, step.args[0], (1, 0)), step.args[1]
    rows = program.add(step.op, args, params, shape, step.dtype)
    return permuted(program, rows, (1, 0))


@RULES.on(add)
def add_small_pieces_in_place(program: Program, step: Step) -> Step | None:
    """As in the gradient of a loop that fills an array, which would otherwise take quadratic time."""
    for x, sparse in (step.args, step.args[::-1]):
        if sparse.op is scatter and x.form == sparse.form == step.form and role(sparse) == "pieces":
            indices = sparse.params["indices"]
            if SMALL_PART * sum(_entries_at(sparse, i) for i in range(len(indices))) <= step.size:
                return program.add(ADD_AT, (x, *sparse.args), sparse.params, step.shape, step.dtype)
    return None


def _entries_at(sparse: Step, i: int) -> int:
    """Roughly how many entries a piece goes to."""
    box = box_of(sparse.params["indices"][i], sparse.shape)
    return math.prod(map(len, box)) if box else sparse.args[i].size


@RULES.on(scatter)
def partition_as_concatenation(program: Program, step: Step) -> Step | None:
    """The gradients of slices that split an axis between them need no zeros and no additions."""
    boxes = [box for index in step.params["indices"] if (box := box_of(index, step.shape))]
    if len(boxes) != len(step.args) or role(step) != "pieces":
        return None
    cut = {axis for box in boxes for axis, span in enumerate(box) if len(span) != step.shape[axis]}
    if len(cut) != 1 or any(x.size != math.prod(map(len, box)) for x, box in zip(step.args, boxes)):
        return None
    [axis] = cut
    pairs = sorted(zip(boxes, step.args), key=lambda pair: pair[0][axis].start)
    edges = list(itertools.accumulate((len(box[axis]) for box, _ in pairs), initial=0))
    if edges != [*[box[axis].start for box, _ in pairs], step.shape[axis]] or any(
        x.dtype != step.dtype for x in step.args
    ):
        return None
    parts = tuple(reshaped(program, x, tuple(map(len, box))) for box, x in pairs)
    return program.add(concatenate, parts, {"axis": axis}, step.shape, step.dtype)
