"""Products of arrays with any number of axes. Each comes down to `matmul`, so to BLAS."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .base import INPUTS, Op, Value, define, implements
from .einsum import einsum, einsum_rule, spelled
from .linalg import matmul
from .reductions import Axes
from .shape import as_array, as_shape, reshaped


@functools.lru_cache(256)
def _subscripts(first: int, second: int, axes: tuple[Axes, Axes]) -> str:
    """Those of a tensordot of arrays with so many axes."""
    shared = dict(zip(axes[1], axes[0]))
    left, right = tuple(range(first)), tuple([shared.get(k, first + k) for k in range(second)])
    return spelled([left, right], tuple([label for label in left + right if label not in axes[0]]))


def _tensordot_rule(i: int, g: Value, out: Value, a: Value, b: Value, axes: tuple[Axes, Axes]) -> Value:
    return einsum_rule(i, g, out, a, b, subscripts=_subscripts(a.ndim, b.ndim, axes))


tensordot = define(
    "tensordot",
    lambda a, b, axes: einsum(a, b, subscripts=_subscripts(a.ndim, b.ndim, axes)),
    functools.partial(_tensordot_rule, 0),
    functools.partial(_tensordot_rule, 1),
    composite=True,
    saves=INPUTS,
    spelling="np.tensordot",
)
outer = define(
    "outer",
    lambda a, b: matmul(reshaped(a, (a.size, 1)), reshaped(b, (1, b.size))),
    lambda g, out, a, b: matmul(g, b),
    lambda g, out, a, b: matmul(a, g),
    composite=True,
    saves=INPUTS,
    spelling="np.outer",
)


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    a, b = as_array(a), as_array(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(as_shape(left), a.ndim), normalize_axis_tuple(as_shape(right), b.ndim)
    inner, other = [a.shape[i] for i in left], [b.shape[i] for i in right]
    if inner != other:
        raise ValueError(
            f"cannot multiply {a.shape} by {b.shape}: the summed sizes {inner} and {other} differ"
        )
    return tensordot(a, b, axes=(left, right))


@implements(np.dot)
def _dot(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 or a.ndim == 1 else _tensordot(a, b, (-1, -2))


@implements(np.inner)
def _inner(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim == 1 else _tensordot(a, b, (-1, -1))


@implements(np.outer, np.linalg.outer)
def _outer(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    return outer(reshaped(a, (a.size,)), reshaped(b, (b.size,)))


def _kronecker(a: Value, b: Value) -> Value:
    pairs = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    a = reshaped(a, [size for m, _ in pairs for size in (m, 1)])
    b = reshaped(b, [size for _, n in pairs for size in (1, n)])
    return reshaped(a * b, [m * n for m, n in pairs])


def _blocks(g: Value, a: Value, b: Value) -> Value:
    return reshaped(g, (a.shape[0], b.shape[0], a.shape[1], b.shape[1]))


kron = define(  # of two matrices
    "kron",
    _kronecker,
    lambda g, out, a, b: einsum(_blocks(g, a, b), b, subscripts="ikjl,kl->ij"),
    lambda g, out, a, b: einsum(_blocks(g, a, b), a, subscripts="ikjl,ij->kl"),
    composite=True,
    saves=INPUTS,
    spelling="np.kron",
)


@implements(np.kron)
def _kron(a: Value, b: Value) -> Value:
    a, b = as_array(a), as_array(b)
    return kron(a, b) if a.ndim == b.ndim == 2 else _kronecker(a, b)


implements(np.vdot)(lambda a, b: matmul(np.ravel(a), np.ravel(b)))
implements(np.linalg.matmul)(lambda x1, x2: matmul(x1, x2))


def _crossed(a: Value, b: Value) -> Value:
    following, preceding = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[following] * b[preceding] - a[preceding] * b[following]


cross: Op = define(
    "cross",
    _crossed,
    lambda g, out, a, b: cross(b, g),
    lambda g, out, a, b: cross(g, a),
    composite=True,
    saves=INPUTS,
    spelling="np.cross",
)


@implements(np.cross)
def _cross(
    a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Value:
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = [x if i == -1 else np.moveaxis(x, i, -1) for x, i in zip((as_array(a), as_array(b)), axes)]
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError(f"np.cross takes vectors of 3 entries, not shapes {a.shape} and {b.shape}")
    return cross(a, b) if axes[2] == -1 else np.moveaxis(cross(a, b), -1, axes[2])


implements(np.linalg.cross)(lambda x1, x2, *, axis=-1: _cross(x1, x2, axis=axis))
