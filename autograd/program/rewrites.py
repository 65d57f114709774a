"""The compiler's rewrites, which a program applies to each step as it is added."""

from __future__ import annotations

import numpy as np

from ..ops import Op, Value
from ..ops.arithmetic import divide, multiply, positive, power, square
from ..ops.functions import sqrt
from ..ops.indexing import getitem
from ..ops.linalg import matmul
from ..ops.reductions import mean, total
from ..ops.shape import astype, broadcast_to, reshape, transpose, truncate
from .rewriting import Rewrites
from .steps import CONSTANT, DType, Program, Shape, Step

LONG_SUM = 512  # more float32 terms than this are added up in float64

REWRITES: Rewrites[Step] = Rewrites()


def number(step: Step) -> Value:
    """The one number that fills a constant, or None."""
    if step.op is broadcast_to:
        step = step.args[0]
    return step.value if step.op is CONSTANT and not isinstance(step.value, np.ndarray) else None


def _same_form(a: Step, b: Step) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and a.weak == b.weak


def _like(program: Program, step: Step, op: Op, *args: Step) -> Step:
    return program.add(op, args, {}, step.shape, step.dtype, step.weak)


def reshaped(program: Program, x: Step, shape: Shape) -> Step:
    if x.shape == shape and not x.weak:
        return x
    return program.add(reshape, (x,), {"shape": shape}, shape, x.dtype)


def converted(program: Program, x: Step, dtype: DType) -> Step:
    if x.dtype == dtype and not x.weak:
        return x
    return program.add(astype, (x,), {"dtype": dtype}, x.shape, dtype)


def _turned(program: Program, x: Step) -> Step:
    return program.add(transpose, (x,), {"axes": (1, 0)}, x.shape[::-1], x.dtype)


@REWRITES.on(astype, truncate, positive, broadcast_to)
def no_change(program: Program, step: Step) -> Step | None:
    return step.args[0] if _same_form(step, step.args[0]) else None


@REWRITES.on(multiply)
def times_one(program: Program, step: Step) -> Step | None:
    x, y = step.args
    if y.op is CONSTANT and not y.shape and y.value == 1 and _same_form(x, step):
        return x
    if x.op is CONSTANT and not x.shape and x.value == 1 and _same_form(y, step):
        return y
    return None


@REWRITES.on(power)
def small_power(program: Program, step: Step) -> Step | None:
    x, exponent = step.args[0], number(step.args[1])
    if exponent is None or not _same_form(x, step) or x.dtype.kind == "b":
        return None
    if exponent == 0.5:
        return _like(program, step, sqrt, x)
    if -exponent in range(1, 5) and x.dtype.kind == "f":
        inverse = _like(program, step, divide, program.constant(1), x)
        return _like(program, step, power, inverse, program.constant(-exponent))
    if exponent not in range(1, 9):
        return None
    out = x
    for _ in range(int(exponent) - 1):
        out = _like(program, step, multiply, out, x)
    return out


@REWRITES.on(square)
def square_as_product(program: Program, step: Step) -> Step | None:
    return _like(program, step, multiply, step.args[0], step.args[0])


@REWRITES.on(mean)
def mean_as_sum(program: Program, step: Step) -> Step | None:
    x = step.args[0]
    if step.dtype.char not in "fd" or not x.size:
        return None
    summed = program.add(total, (converted(program, x, step.dtype),), step.params, step.shape, step.dtype)
    return _like(program, step, divide, summed, program.constant(x.size // step.size))


@REWRITES.on(total)
def long_sum_in_double(program: Program, step: Step) -> Step | None:
    x, double = step.args[0], np.dtype(float)
    if x.size == step.size and x.dtype == step.dtype:
        return reshaped(program, x, step.shape)
    if step.dtype != np.float32 or x.size <= LONG_SUM * step.size:
        return None
    summed = program.add(step.op, (converted(program, x, double),), step.params, step.shape, double)
    return converted(program, summed, step.dtype)


@REWRITES.on(reshape)
def one_reshape(program: Program, step: Step) -> Step | None:
    x = step.args[0]
    return reshaped(program, x.args[0], step.shape) if x.op is step.op else no_change(program, step)


@REWRITES.on(getitem)
def indexing_as_reshape(program: Program, step: Step) -> Step | None:
    """`x[:, None]` moves nothing."""
    if all(part is None or part is ... or part == slice(None) for part in step.params["index"]):
        return reshaped(program, step.args[0], step.shape)
    return None


@REWRITES.on(transpose)
def fewer_transposes(program: Program, step: Step) -> Step | None:
    x, axes = step.args[0], step.params["axes"]
    moved = [axis for axis in axes if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshaped(program, x, step.shape)
    if x.op is step.op:
        axes = tuple(x.params["axes"][axis] for axis in axes)
        return program.add(step.op, x.args, {"axes": axes}, step.shape, step.dtype)
    if x.op is matmul and len(axes) == 2 and all(len(arg.shape) == 2 for arg in x.args):
        return _like(program, step, matmul, *[_turned(program, arg) for arg in reversed(x.args)])
    return None


@REWRITES.on(matmul)
def plain_product(program: Program, step: Step) -> Step | None:
    """Leave products of two matrices of one dtype, with an inner size above 1, where that is possible."""
    a, b = step.args
    if len(b.shape) > 2 or step.dtype.kind != "f" or not (a.size and b.size):
        return None
    inner = a.shape[-1]
    left = reshaped(program, converted(program, a, step.dtype), (a.size // inner, inner))
    right = reshaped(program, converted(program, b, step.dtype), (inner, b.size // inner))
    if inner > 1 and left is a and right is b:
        return None
    op, shape = matmul if inner > 1 else multiply, (left.shape[0], right.shape[1])
    return reshaped(program, program.add(op, (left, right), {}, shape, step.dtype), step.shape)
