"""Products with a constant sparse matrix of SciPy's. This is imported only once one is met."""

import math
from typing import Any

from scipy import sparse

from .base import Op, Value, define


def _sparse_matmul(
    x: Value, data: Value, indices: Value, indptr: Value, shape: tuple[int, int], transposed: bool
) -> Value:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    columns = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).T
    out = ((matrix if transposed else matrix.T) @ columns).T
    return out.reshape(*x.shape[:-1], out.shape[-1])


# x @ A, or x @ A.T. The arrays that hold A are inputs, so they are copied and compiled as any others are.
sparse_matmul: Op = define(
    "sparse_matmul",
    _sparse_matmul,
    lambda g, out, x, *arrays, shape, transposed: sparse_matmul(
        g, *arrays, shape=shape, transposed=not transposed
    ),
    core_ndims=(1, 1, 1, 1),
)


def product(left: Any, right: Any) -> Value:
    """`left @ right`, one of which is sparse."""
    on_left = sparse.issparse(left)
    matrix, x = (left, right) if on_left else (right, left)
    if not x.ndim or matrix.ndim > 2 or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ValueError(
            f"cannot multiply shapes {left.shape} and {right.shape}: "
            "the inner sizes must agree, and the sparse one can have at most two axes"
        )
    if on_left and x.ndim > 1:
        return product(x.mT, matrix.T).mT if matrix.ndim == 2 else product(x.mT, matrix)
    if matrix.ndim == 1:
        return product(x, matrix.reshape(-1, 1))[..., 0]
    transposed = on_left
    if matrix.format == "csc":  # its transpose is stored by rows already
        matrix, transposed = matrix.T, not transposed
    rows = matrix.tocsr()
    return sparse_matmul(x, rows.data, rows.indices, rows.indptr, shape=rows.shape, transposed=transposed)
