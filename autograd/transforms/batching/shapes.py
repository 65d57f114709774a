"""Operations whose settings or results say where the axes are."""

from __future__ import annotations

import math

import numpy as np

from ...ops import Value
from ...ops.matrices import slogdet
from ...ops.numerics import interval
from ...ops.selection import argmax, argmin
from ...ops.shape import broadcast_to, full_like, permuted, reshape, reshaped, transpose
from ...program.steps import Step
from .general import Batch, aligned, by_declaration, rule


@rule(reshape)
def _reshape(step: Step, size: int, x: Batch) -> Value:
    return reshaped(x.value, (size, *step.shape))


@rule(transpose)
def _transpose(step: Step, size: int, x: Batch) -> Value:
    return permuted(x.value, [0, *[axis + 1 for axis in step.params["axes"]]])


@rule(broadcast_to, full_like)
def _filled(step: Step, size: int, x: Batch) -> Value:
    return step.op(aligned(x, step.ndim), **step.params | {"shape": (size, *step.shape)})


@rule(argmax, argmin)
def _position(step: Step, size: int, x: Batch) -> Value:
    if step.params["axis"] is not None and x.shape:
        return by_declaration(step, size, x)
    flat = reshaped(x.value, (size, math.prod(x.shape)))
    return reshaped(step.op(flat, axis=1, keepdims=False), (size, *step.shape))


@rule(slogdet)
def _sign_and_logarithm(step: Step, size: int, x: Batch) -> Value:
    return np.swapaxes(slogdet(x.value), 0, 1)


@rule(interval)
def _places(step: Step, size: int, table: Value, x: Value) -> Value:
    return None if type(table) is Batch else step.op(table, x.value, **step.params)
