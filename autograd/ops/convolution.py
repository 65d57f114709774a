"""Convolution as deep learning has it, without flipping the kernel. See windows.py for the layout.

With the patches of `x` as the columns of a matrix, a convolution is `w @ patches`. Its two derivatives are
the other two products of those factors, so the rules of each of the three operations are the other two.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..fast.buffers import POOLED, empty
from .base import INPUTS, Op, Value, define
from .windows import Padding, Sizes, output_size, taps

CHUNK_BYTES = 2**23  # of patches at a time: within the last cache, and enough to be worth BLAS's threads
MIN_COLUMNS = 512  # in one product, or BLAS spends its time rearranging the weights


def _empty(shape: Sizes, dtype: np.dtype[np.generic]) -> Value:
    return empty(shape, dtype) if math.prod(shape) >= POOLED else np.empty(shape, dtype)


def _chunks(examples: int, rows: int, columns: int, dtype: np.dtype[np.generic]) -> list[slice]:
    """Runs of examples, each of which has `rows` by `columns` entries in its patches."""
    wanted = max(CHUNK_BYTES // max(rows * dtype.itemsize, 1), MIN_COLUMNS)
    step = max(wanted // max(columns, 1), 1)
    return [slice(start, min(start + step, examples)) for start in range(0, examples, step)]


def _patches(
    x: Value, dtype: Value, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> Iterator[tuple[slice, Value]]:
    """Each chunk with its patches, as `(groups, channels * kernel, examples * places)`, in one buffer."""
    examples, channels = x.shape[:2]
    window = (x.shape[2:], kernel, stride, padding, dilation)
    size, rows = output_size(*window), channels * math.prod(kernel)
    buffer = None
    for chunk in _chunks(examples, rows, math.prod(size), dtype):
        part = x[chunk].swapaxes(0, 1)
        if buffer is None or buffer.shape[2] != part.shape[1]:
            buffer = np.zeros((channels, math.prod(kernel), part.shape[1], *size), dtype)
        for place, (outputs, inputs) in enumerate(taps(*window)):
            buffer[:, place][outputs] = part[inputs]
        yield chunk, buffer.reshape(groups, rows // groups, -1)


def _by_group(y: Value, groups: int) -> Value:
    """Outputs as `(groups, filters, examples * places)`."""
    return y.swapaxes(0, 1).reshape(groups, y.shape[1] // groups, -1)


def _conv(x: Value, w: Value, stride: Sizes, padding: Padding, dilation: Sizes, groups: int) -> Value:
    size = output_size(x.shape[2:], w.shape[2:], stride, padding, dilation)
    out = _empty((len(x), len(w), *size), np.result_type(x, w))
    filters = np.ascontiguousarray(w, out.dtype).reshape(groups, len(w) // groups, -1)
    for chunk, patches in _patches(x, out.dtype, w.shape[2:], stride, padding, dilation, groups):
        out[chunk] = (filters @ patches).reshape(len(w), -1, *size).swapaxes(0, 1)
    return out


def _conv_weight(
    x: Value, y: Value, size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> Value:
    channels, filters = x.shape[1] // groups, y.shape[1]
    out = np.zeros((groups, channels * math.prod(size), filters // groups), np.result_type(x, y))
    for chunk, patches in _patches(x, out.dtype, size, stride, padding, dilation, groups):
        out += patches @ _by_group(y[chunk], groups).mT
    return np.ascontiguousarray(out.mT).reshape(filters, channels, *size)


def _conv_transposed(
    y: Value, w: Value, size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, groups: int
) -> Value:
    kernel, channels = w.shape[2:], w.shape[1] * groups
    filters = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    if set(stride) == {1} and len(w) <= 2 * channels and w.size < y.size:
        # It is a convolution with the kernel flipped, and copying patches is faster than adding them up.
        flipped = filters[..., ::-1].swapaxes(1, 2).reshape(channels, -1, *kernel)
        rest = tuple([(d * (k - 1) - a, d * (k - 1) - b) for k, d, (a, b) in zip(kernel, dilation, padding)])
        return _conv(y, flipped, stride, rest, dilation, groups)
    out = _empty((len(y), channels, *size), np.result_type(y, w))
    filters = filters.reshape(groups, len(w) // groups, -1).mT
    for chunk in _chunks(len(y), channels * math.prod(kernel), math.prod(y.shape[2:]), out.dtype):
        patches = (filters @ _by_group(y[chunk], groups)).reshape(
            channels, math.prod(kernel), -1, *y.shape[2:]
        )
        part = out[chunk].swapaxes(0, 1)
        part[...] = 0
        for place, (outputs, inputs) in enumerate(taps(size, kernel, stride, padding, dilation)):
            part[inputs] += patches[:, place][outputs]
    return out


# `x` is (examples, channels, *size), and `w` is (filters, channels / groups, *kernel).
conv: Op = define(
    "conv",
    _conv,
    lambda g, out, x, w, **window: conv_transposed(g, w, size=x.shape[2:], **window),
    lambda g, out, x, w, **window: conv_weight(x, g, size=w.shape[2:], **window),
    saves=INPUTS,
)
# Each entry of `y`, which is shaped as conv's result, spreads its filter over an image of this `size`.
conv_transposed: Op = define(
    "conv_transposed",
    _conv_transposed,
    lambda g, out, y, w, size, **window: conv(g, w, **window),
    lambda g, out, y, w, size, **window: conv_weight(g, y, size=w.shape[2:], **window),
    saves=INPUTS,
)
# The sum of the patches of `x`, which are of this `size`, each weighted by its entry of `y`.
conv_weight: Op = define(
    "conv_weight",
    _conv_weight,
    lambda g, out, x, y, size, **window: conv_transposed(y, g, size=x.shape[2:], **window),
    lambda g, out, x, y, size, **window: conv(x, g, **window),
    saves=INPUTS,
)
