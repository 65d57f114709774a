"""Matrix products and linear algebra."""

import numpy as np

from .base import Value, define


def _matmul(a: Value, b: Value) -> Value:
    return np.matmul(a, b)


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
    return matmul(a.mT, g)


matmul = define("matmul", _matmul, _matmul_left, _matmul_right, numpy=np.matmul, symbol="@")
