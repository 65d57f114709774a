"""Matrix products, convolutions and pooling."""

from __future__ import annotations

import math

import numpy as np

from ...ops import Value
from ...ops.convolution import conv, conv_transposed, conv_weight
from ...ops.linalg import matmul
from ...ops.pooling import max_pool, max_unpool, pool_argmax, pool_take, sum_pool, sum_unpool
from ...ops.shape import reshaped
from ...program.steps import Step
from .general import Batch, aligned, rule, shape_of, stacked


@rule(matmul)
def _product(step: Step, size: int, a: Value, b: Value) -> Value:
    """`a @ b`, as one product of two matrices if only one of them is a Batch."""
    left, right = shape_of(a), shape_of(b)
    if type(b) is not Batch and len(right) <= 2:
        rows = reshaped(a.value, (size * math.prod(left[:-1]), left[-1]))
        return reshaped(matmul(rows, b), (size, *left[:-1], *right[1:]))
    if type(a) is not Batch and len(left) <= 2:  # turned round, it is the case above
        out = _product(step, size, Batch(b.value.mT) if right[1:] else b, a.T)
        return out.mT if left[1:] and right[1:] else out
    if len(left) == len(right) == 1:
        return (a.value * b.value).sum(-1, np.result_type(a.value.dtype, b.value.dtype))
    ndim = max(len(left), len(right))
    if len(right) == 1:
        b = Batch(b.value[..., None]) if type(b) is Batch else b[..., None]
    a, b = aligned(a, ndim), aligned(b, ndim)
    out = a * b if left[-1] == 1 else matmul(a, b)  # an outer product adds nothing up
    shape = (*out.shape[:-2], *left[-2:-1], *right[1:][-1:])
    return reshaped(out, shape)


def _merged(x: Value, size: int, axis: int) -> Value:
    """`x` for all examples, one after another along this axis of one example."""
    shape = list(shape_of(x))
    shape[axis] *= size
    return reshaped(np.moveaxis(stacked(x, size), 0, axis), shape)


def _parted(step: Step, size: int, out: Value, axis: int) -> Value:
    """The reverse, for the step's result."""
    return np.moveaxis(reshaped(out, (*step.shape[:axis], size, *step.shape[axis:])), axis, 0)


@rule(sum_pool, sum_unpool, max_pool, pool_argmax, max_unpool, pool_take)
def _more_images(step: Step, size: int, *args: Value) -> Value:
    return (
        _parted(step, size, step.op(*[_merged(x, size, 0) for x in args], **step.params), 0) if size else None
    )


@rule(conv, conv_transposed, conv_weight)
def _convolution(step: Step, size: int, a: Value, b: Value) -> Value:
    """With shared filters, the examples are more images. Otherwise each is a group of channels."""
    op, params = step.op, step.params
    if not size:
        return None
    if op is not conv_weight and type(b) is not Batch:
        return _parted(step, size, op(_merged(a, size, 0), b, **params), 0)
    axes = (
        (1, 1, 0) if op is conv_weight else (1, 0, 1)
    )  # of images it is the channels, and of filters the first
    out = op(*map(_merged, (a, b), (size, size), axes), **params | {"groups": params["groups"] * size})
    return _parted(step, size, out, axes[2])
