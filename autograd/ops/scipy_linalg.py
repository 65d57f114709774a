"""The operations behind autograd.scipy.linalg. Each takes a stack of matrices too. This loads SciPy."""

from typing import Any

import numpy as np
from scipy import linalg

from .arithmetic import constant
from .base import Op, Value, define


def _triangular_rule(g: Value, x: Value, a: Value, b: Value, lower: bool, unit_diagonal: bool) -> list[Value]:
    share = solve_triangular(a.mT, g, lower=not lower, unit_diagonal=unit_diagonal)
    triangle: Any = np.tril if lower else np.triu  # the only entries that are read
    return [triangle(-share @ x.mT, (-1 if lower else 1) * unit_diagonal), share]


def _sylvester_rule(g: Value, x: Value, a: Value, b: Value, q: Value) -> list[Value]:
    share = solve_sylvester(a.mT, b.mT, g)
    return [-share @ x.mT, -x.mT @ share, share]


def _expm_rule(g: Value, out: Value, a: Value) -> Value:
    """The upper right block of expm([[aᵀ, g], [0, aᵀ]]), which needs no eigenvectors."""
    n = a.shape[-1]
    size = constant(abs(g).sum((-2, -1), keepdims=True))  # a large g would cost the exponential digits
    size = size + (size == 0)
    rows = [np.concatenate([a.mT, g / size], -1), np.concatenate([np.zeros_like(a), a.mT], -1)]
    blocks = np.pad(np.concatenate(rows, -2), [(0, 0)] * (a.ndim - 2) + [(0, 1)] * 2)
    # SciPy's path for triangular matrices loses all digits between close eigenvalues. One more row, on
    # which no other depends, keeps the matrix off it.
    corner = np.eye(2 * n + 1, k=-2 * n, dtype=bool)
    return expm(blocks + corner)[..., :n, n:-1] * size


def _real_sqrtm(a: Value) -> Value:
    root = linalg.sqrtm(a)
    if root.dtype.kind == "c":
        raise np.linalg.LinAlgError(
            "sqrtm of a matrix with a negative eigenvalue is complex, and Tensors are real. "
            "If rounding made it negative, add a little to the diagonal: a + 1e-10 * np.eye(len(a))"
        )
    return root


def _sqrtm_rule(g: Value, root: Value, a: Value) -> Value:
    singular = np.linalg.slogdet(constant(root)).sign == 0  # where LAPACK would solve a nearby equation
    return solve_sylvester(root.mT, root.mT, g) * np.where(singular, np.nan, 1)[..., None, None]


solve_triangular: Op = define(
    "solve_triangular",
    lambda a, b, lower=False, unit_diagonal=False: linalg.solve_triangular(
        a, b, lower=lower, unit_diagonal=unit_diagonal, check_finite=False
    ),
    joint=_triangular_rule,
    spelling="scipy.linalg.solve_triangular",
    core_ndims=(2, 2),
)
solve_sylvester: Op = define(
    "solve_sylvester",
    linalg.solve_sylvester,
    joint=_sylvester_rule,
    spelling="scipy.linalg.solve_sylvester",
    core_ndims=(2, 2, 2),
)
expm: Op = define("expm", linalg.expm, _expm_rule, spelling="scipy.linalg.expm", core_ndims=(2,))
sqrtm = define("sqrtm", _real_sqrtm, _sqrtm_rule, spelling="scipy.linalg.sqrtm", core_ndims=(2,))
