"""Matrix products and linear algebra."""

import numpy as np

from ..fast.buffers import POOLED, empty
from .base import INPUTS, Value, define

LAID_OUT = 1024  # entries, above which a gradient is worth laying out as its weights are


def _is_one_product(a: Value, b: Value) -> bool:
    """Whether it is a plain stack times one matrix, which BLAS does sooner as one tall product."""
    return type(a) is type(b) is np.ndarray and a.ndim > 2 == b.ndim and a.size > 0


def _rows(x: Value) -> Value:
    return x.reshape(-1, x.shape[-1])


def _matmul(a: Value, b: Value) -> Value:
    if not (type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2):
        if _is_one_product(a, b):
            return _matmul(_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
        return np.matmul(a, b)
    (rows, inner), (other, columns) = a.shape, b.shape
    out = empty((rows, columns), np.result_type(a, b)) if rows * columns >= POOLED else None
    # With nothing to add up, BLAS is slow on long rows, and skips the NaNs that it multiplies by a lone 0.
    if inner == other == 1 and (rows == 1 or not 1 < columns < 4096):
        return np.multiply(a, b, out)
    return a.dot(b, out) if out is None or inner == 1 else np.matmul(a, b, out)  # dot starts sooner


def _matmul_left(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return matmul(g, b.mT)


def _matmul_right(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return a.T @ g if a.ndim == 2 else (a.mT @ g[..., None])[..., 0]
    if type(g) is type(a) is np.ndarray and g.size and a.size and a.ndim > 2 == b.ndim:
        a, g = _rows(a), _rows(g)
    if type(b) is np.ndarray and b.size > LAID_OUT and b.flags.fnc:
        return matmul(g.mT, a).mT  # as in `X @ W.T`: lay the gradient out as W is
    return matmul(a.mT, g)


matmul = define("matmul", _matmul, _matmul_left, _matmul_right, numpy=np.matmul, symbol="@", saves=INPUTS)


def _linear(x: Value, W: Value, b: Value) -> Value:
    z = matmul(x, W.T)
    if type(z) is type(b) is np.ndarray and z.dtype == b.dtype and b.shape == z.shape[-1:]:
        return np.add(z, b, z)  # nothing else has seen the product
    return z + b


# A layer, for a matrix `x` with one example per row. It records one node instead of three.
linear = define(
    "linear",
    _linear,
    lambda g, out, x, W, b: matmul(g, W),
    lambda g, out, x, W, b: matmul(g.T, x),
    lambda g, out, x, W, b: g,
    saves=INPUTS,
    composite=True,
)
