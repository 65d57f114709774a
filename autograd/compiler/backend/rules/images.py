"""Images with their channels last in memory, so that vectors run along the channels.

Results are transposed back as views, and the loops that follow them keep their layout (see layouts.py).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....ops.indexing import scatter
from ....ops.shape import concatenate
from ....ops.windows import Sizes, output_size
from ....program.steps import Program, Step
from ..kernels.ir import F32, F64
from .building import permuted, sliced, stored

ALL = slice(None)


def has_kernels(step: Step) -> bool:
    if "kernel" in step.params:  # pooling, which NumPy carries out even where the shapes do not agree
        window = {"size": step.args[0].shape[2:], **step.params}
        if output_size(**window) != (step.args[0] if "size" in step.params else step).shape[2:]:
            return False
    return step.args[0].dtype in (F32, F64) and all(x.size for x in (step, *step.args))


def channels_last(program: Program, x: Step) -> Step:
    return stored(program, x, (0, *range(2, x.ndim), 1))


def channels_first(program: Program, x: Step) -> Step:
    return permuted(program, x, (0, x.ndim - 1, *range(1, x.ndim - 1)))


def _filled(program: Program, fill: float, shape: Sizes, like: Step) -> Step:
    return program.constant(np.broadcast_to(like.dtype.type(fill), shape))


def padded(program: Program, x: Step, padding: Sequence[tuple[int, int]], fill: float = 0) -> Step:
    """Negative padding cuts off."""
    kept = [slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape[1:], padding)]
    x = sliced(program, x, ALL, *kept)
    for axis, widths in reversed(list(enumerate(padding, 1))):
        shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in widths]
        before, after = ([_filled(program, fill, shape, x)] if shape[axis] > 0 else [] for shape in shapes)
        if before or after:
            parts = (*before, x, *after)
            shape = (*x.shape[:axis], sum(part.shape[axis] for part in parts), *x.shape[axis + 1 :])
            x = program.add(concatenate, parts, {"axis": axis}, shape, x.dtype)
    return x


def scattered(
    program: Program, pieces: Sequence[Step], indices: Sequence[tuple[slice, ...]], shape: Sizes
) -> Step:
    if len(pieces) == 1 and pieces[0].shape == shape:
        return pieces[0]
    return program.add(
        scatter, tuple(pieces), {"indices": tuple(indices), "shape": shape}, shape, pieces[0].dtype
    )
