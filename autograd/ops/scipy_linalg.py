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


def _expm_frechet(a: Value, e: Value) -> Value:
    """The derivative of expm at `a`, along `e`. SciPy's takes finite matrices only."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    slope = linalg.expm_frechet(np.where(finite, a, 0), e, compute_expm=False, check_finite=False)
    return np.where(finite, slope, np.nan).astype(np.result_type(a, e))


def _frechet_by_matrix(g: Value, out: Value, a: Value, e: Value) -> Value:
    """expm_frechet(a, e) is the upper right block of expm([[a, e], [0, a]])."""
    n = a.shape[-1]
    size = constant(abs(e).sum((-2, -1), keepdims=True))  # a large e would cost the exponential digits
    a, e, g = np.broadcast_arrays(a, e / (size + (size == 0)), g * (size + (size == 0)))
    zero = np.zeros(a.shape, a.dtype)
    share = expm_frechet(np.block([[a, e], [zero, a]]).mT, np.block([[zero, g], [zero, zero]]))
    return share[..., :n, :n] + share[..., n:, n:]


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
expm = define(
    "expm",
    linalg.expm,
    lambda g, out, a: expm_frechet(a.mT, g),
    spelling="scipy.linalg.expm",
    core_ndims=(2,),
)
expm_frechet: Op = define(
    "expm_frechet",
    _expm_frechet,
    _frechet_by_matrix,
    lambda g, out, a, e: expm_frechet(a.mT, g),
    core_ndims=(2, 2),
)
sqrtm = define("sqrtm", _real_sqrtm, _sqrtm_rule, spelling="scipy.linalg.sqrtm", core_ndims=(2,))
