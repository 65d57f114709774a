"""scipy.linalg for Tensors. Each function takes stacks of matrices too, and overwrites nothing."""

from typing import Any

import numpy as np
from scipy import linalg

from ..extend import check, peek
from ..ops import Value
from ..ops import scipy_linalg as ops
from ..ops.shape import as_floats
from .forwarding import array, forward_to, instead_of

__getattr__ = forward_to(linalg)

_TRANSPOSED = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}


def _floats(x: Any, check_finite: bool) -> Value:
    x = as_floats(array(x))
    if check_finite:
        check(np.isfinite(peek(x)), np.asarray_chkfinite, peek(x))
    return x


def _square(a: Any, check_finite: bool = False) -> Value:
    a = np.atleast_2d(_floats(a, check_finite))
    if a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"expected a square matrix, not shape {a.shape}")
    return a


@instead_of(linalg.solve_triangular)
def solve_triangular(
    a: Value,
    b: Value,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    """Solve `a @ x = b`, or with `trans="T"` `a.T @ x = b`. Only one triangle of `a` is read."""
    if trans not in _TRANSPOSED:
        raise ValueError(f"trans is 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    a, b = _square(a, check_finite), _floats(b, check_finite)
    if _TRANSPOSED[trans]:
        a, lower = a.mT, not lower
    columns = b[:, None] if b.ndim == 1 else b
    x = ops.solve_triangular(a, columns, lower=bool(lower), unit_diagonal=bool(unit_diagonal))
    return x[..., 0] if b.ndim == 1 else x


@instead_of(linalg.cholesky)
def cholesky(a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Value:
    """The upper factor of a positive definite matrix, from its upper triangle; or with `lower`, the lower."""
    return np.linalg.cholesky(_square(a, check_finite), upper=not lower)


@instead_of(linalg.cho_factor)
def cho_factor(
    a: Value, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Value, bool]:
    """`(c, lower)` for `cho_solve`. One triangle of `c` is Cholesky's factor, and the other is not used."""
    a = _square(a, check_finite)
    triangle = np.tri(a.shape[-1], dtype=bool)
    return np.where(triangle if lower else triangle.T, cholesky(a, lower, check_finite=False), a), lower


@instead_of(linalg.cho_solve)
def cho_solve(
    c_and_lower: tuple[Value, bool], b: Value, overwrite_b: bool = False, check_finite: bool = True
) -> Value:
    """Solve `a @ x = b`, given `cho_factor(a)`."""
    (c, lower), b = c_and_lower, _floats(b, check_finite)
    c = _square(c, check_finite)
    low = c if np.all(lower) else c.mT  # of a stack, SciPy's cho_factor repeats the flag
    y = ops.solve_triangular(low, b[:, None] if b.ndim == 1 else b, lower=True, unit_diagonal=False)
    x = ops.solve_triangular(low.mT, y, lower=False, unit_diagonal=False)
    return x[..., 0] if b.ndim == 1 else x


@instead_of(linalg.solve_sylvester)
def solve_sylvester(a: Value, b: Value, q: Value) -> Value:
    """Solve `a @ x + x @ b = q`."""
    return ops.solve_sylvester(_square(a), _square(b), _floats(q, False))


@instead_of(linalg.expm)
def expm(A: Value) -> Value:
    """The exponential of a matrix."""
    return ops.expm(_square(A))


@instead_of(linalg.sqrtm)
def sqrtm(A: Value) -> Value:
    """The principal square root of a matrix, which must be real. At a singular one the gradient is NaN."""
    return ops.sqrtm(_square(A))
