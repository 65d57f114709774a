"""Operations that need no kernel of their own, since others add up to them."""

from __future__ import annotations

import numpy as np

from ....ops.arithmetic import multiply
from ....ops.arranging import windows
from ....ops.logic import bitwise_or, equal, not_equal, where
from ....ops.numerics import slide
from ....ops.reductions import amax, amin, total
from ....ops.selection import argmax, argmin
from ....ops.shape import full_like
from ....program.rewrites import converted, reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Step
from ..kernels.ir import BOOL, F32, F64
from .building import mapped, reduced, windowed

RULES: Rewrites[Step] = Rewrites()


@RULES.on(full_like)
def fill_as_constant(program: Program, step: Step) -> Step | None:
    one = np.full((), step.params["fill"], step.dtype)
    return program.constant(np.broadcast_to(one, step.shape)[()])


@RULES.on(windows)
def sliding_window_as_view(program: Program, step: Step) -> Step | None:
    axes = [(axis, 1, n) for axis, n in enumerate(step.shape[:-1])]
    return windowed(program, step.args[0], *axes, (step.params["axis"], 1, step.shape[-1]))


@RULES.on(slide)
def correlation_as_sum(program: Program, step: Step) -> Step | None:
    """Vectors run along the result or along the terms, whichever is longer."""
    if step.dtype not in (F32, F64) or step.args[0].size < step.args[1].size:
        return None
    a, v = (converted(program, x, step.dtype) for x in step.args)
    shape, axis = ((v.size, step.size), 0) if step.size > v.size else ((step.size, v.size), 1)
    shifted = windowed(program, a, *[(0, 1, n) for n in shape])
    terms = mapped(
        program, multiply, shifted, reshaped(program, v, (v.size, 1) if axis == 0 else (1, v.size))
    )
    return reduced(program, total, terms, (axis,))


@RULES.on(argmax, argmin)
def position_by_comparing(program: Program, step: Step) -> Step | None:
    """The first position that holds the extreme, or NaN if there is one."""
    x, axis = step.args[0], step.params["axis"]
    if x.dtype not in (F32, F64) or not (x.size and x.shape):
        return None
    x, axis = (reshaped(program, x, (x.size,)), 0) if axis is None else (x, int(axis) % x.ndim)
    extreme = reduced(program, amax if step.op is argmax else amin, x, (axis,), keepdims=True)
    tests = mapped(program, equal, x, extreme, dtype=BOOL), mapped(program, not_equal, x, x, dtype=BOOL)
    positions = np.arange(x.shape[axis], dtype=step.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
    choices = program.constant(positions), program.constant(step.dtype.type(x.shape[axis]))
    found = mapped(program, where, mapped(program, bitwise_or, *tests), *choices)
    return reshaped(program, reduced(program, amin, found, (axis,)), step.shape)
