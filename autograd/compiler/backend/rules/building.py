"""Adding steps to a program without spelling out their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....ops import Op
from ....ops.indexing import getitem
from ....ops.shape import transpose
from ....program.steps import DType, Program, Step
from ..memory import View
from ..operations import STORED, WINDOW


def mapped(program: Program, op: Op, *args: Step, dtype: DType | None = None) -> Step:
    """An elementwise step, by default of its last operand's dtype."""
    shape = np.broadcast_shapes(*[arg.shape for arg in args])
    return program.add(op, args, {}, shape, dtype or args[-1].dtype)


def reduced(program: Program, op: Op, x: Step, axis: tuple[int, ...], keepdims: bool = False) -> Step:
    shape = tuple(1 if i in axis else n for i, n in enumerate(x.shape) if keepdims or i not in axis)
    return program.add(op, (x,), {"axis": axis, "keepdims": keepdims}, shape, x.dtype)


def sliced(program: Program, x: Step, *index: Any) -> Step:
    return program.add(
        getitem, (x,), {"index": index}, View.whole(x.shape, x.dtype).indexed(index).shape, x.dtype
    )


def permuted(program: Program, x: Step, axes: Sequence[int]) -> Step:
    return program.add(transpose, (x,), {"axes": tuple(axes)}, tuple(x.shape[i] for i in axes), x.dtype)


def stored(program: Program, x: Step, axes: Sequence[int]) -> Step:
    """`x` transposed in memory."""
    x = permuted(program, x, axes)
    return program.add(STORED, (x,), {}, x.shape, x.dtype) if x.op is transpose else x


def windowed(program: Program, x: Step, *axes: tuple[int, int, int]) -> Step:
    """A view with an axis for each `(axis of x, step, length)`. Several may run along one axis of `x`."""
    return program.add(WINDOW, (x,), {"axes": axes}, tuple(n for _, _, n in axes), x.dtype)


def last_two_swapped(ndim: int) -> tuple[int, ...]:
    return (*range(ndim - 2), ndim - 1, ndim - 2)
