"""np.linalg: solving, determinants, factors and norms. Each takes a stack of matrices too."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .arithmetic import constant
from .base import Op, Value, define, implements
from .linalg import matmul
from .norms import norm as euclidean
from .reductions import axes_of, count
from .shape import as_array, as_floats, permuted, reshaped


def _per_matrix(x: Value) -> Value:
    return reshaped(x, (*x.shape, 1, 1)) if x.shape else x


def _solve_rule(g: Value, x: Value, a: Value, b: Value) -> list[Value]:
    share = solve(a.mT, g)  # both gradients need it, so the rule is joint
    return [matmul(-share, x.mT), share]


def _cofactors(a: Value, determinant: Value) -> Value:
    """The gradient of the determinant, which a singular matrix has too."""
    size = np.abs(determinant)
    if ((size >= np.finfo(a.dtype).tiny) & (size < np.inf)).all() or not np.isfinite(a).all():
        return _per_matrix(determinant) * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return _per_matrix(np.sign(np.linalg.det(u @ vh))) * (u * others[..., None, :]) @ vh


def _cofactors_rule(g: Value, out: Value, a: Value, determinant: Value) -> Value:
    # A determinant is linear in each row, so its slope along g is a sum over a with one row taken from g.
    # That holds at singular matrices too, but takes n times the work, so large ones use the inverse.
    n = a.shape[-1]
    if n > 32:
        inverse = inv(a).mT
        return inverse * (g * out).sum((-2, -1), keepdims=True) - out @ g.mT @ inverse
    row = np.eye(n, dtype=bool)[:, :, None]
    mixed = np.where(row, g[..., None, :, :], a[..., None, :, :])
    return (cofactors(mixed, constant(det(mixed))) * ~row).sum(-3)


def _cholesky_rule(g: Value, low: Value, a: Value) -> Value:
    n = a.shape[-1]
    half = (np.tri(n) - np.eye(n) / 2).astype(g.dtype)  # NumPy reads the lower triangle only
    inverse = inv(low)
    share = inverse.mT @ ((low.mT @ g) * half) @ inverse
    return (share + share.mT) * half


solve: Op = define("solve", np.linalg.solve, joint=_solve_rule, spelling="np.linalg.solve", core_ndims=(2, 2))
inv = define(
    "inv", np.linalg.inv, lambda g, out, a: -(out.mT @ g @ out.mT), numpy=np.linalg.inv, core_ndims=(2,)
)
det = define(
    "det",
    np.linalg.det,
    lambda g, out, a: _per_matrix(g) * cofactors(a, constant(out)),
    numpy=np.linalg.det,
    core_ndims=(2,),
)
cofactors: Op = define("cofactors", _cofactors, _cofactors_rule, core_ndims=(2, 0))
slogdet = define(  # the sign and the logarithm, stacked
    "slogdet", lambda a: np.array(np.linalg.slogdet(a)), lambda g, out, a: _per_matrix(g[1]) * inv(a).mT
)
cholesky = define(
    "cholesky", np.linalg.cholesky, _cholesky_rule, spelling="np.linalg.cholesky", core_ndims=(2,)
)


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


@implements(np.linalg.slogdet)
def _slogdet(a: Value) -> SlogdetResult:
    both = slogdet(a)
    return SlogdetResult(constant(both)[0], both[1])


@implements(np.linalg.solve)
def _solve(a: Value, b: Value) -> Value:
    b = as_array(b)
    if b.ndim != 1:
        return solve(a, b)
    x = solve(a, reshaped(b, (b.size, 1)))
    return reshaped(x, x.shape[:-1])


@implements(np.linalg.cholesky)
def _cholesky(a: Value, *, upper: bool = False) -> Value:
    return cholesky(a.mT).mT if upper else cholesky(a)


@implements(np.linalg.matrix_power)
def _matrix_power(a: Value, n: int) -> Value:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"np.linalg.matrix_power takes square matrices, not shape {a.shape}")
    if n < 0:
        return _matrix_power(inv(a), -n)
    if n < 2:
        return a if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    half = _matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def _largest(x: Value, axis: int, keepdims: bool) -> Value:
    return x.max(axis, keepdims=keepdims) if x.shape[axis] else x.sum(axis, keepdims=keepdims)


def _vector_norm(x: Value, ord: Any, axis: int, keepdims: bool) -> Value:
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is not a norm of vectors")
    if ord == 0:
        return (x != 0).astype(x.dtype).sum(axis, keepdims=keepdims)
    if abs(ord) == math.inf:
        return _largest(abs(x), axis, keepdims) if ord > 0 else abs(x).min(axis, keepdims=keepdims)
    if ord == 1:
        return abs(x).sum(axis, keepdims=keepdims)
    powers = (abs(x) ** float(ord)).sum(axis, keepdims=keepdims)
    norm = powers ** (1 / float(ord))
    if ord < 0:  # it is 0 if any entry is
        return np.where(norm == 0, 0, norm)
    return np.where(norm == 0, euclidean(x, axis=(axis,), keepdims=keepdims), norm)  # the same kink at 0


@implements(np.linalg.norm)
def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    x = as_floats(x)
    axes = axes_of(x, None) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"a norm is over one axis or two, not {len(axes)}: pass axis=")
    if ord is None or ord in ((2,) if len(axes) == 1 else ("fro", "f")):
        return euclidean(x, axis=tuple(sorted(axes)), keepdims=bool(keepdims))
    if len(axes) == 1:
        return _vector_norm(x, ord, axes[0], keepdims)
    if ord in (2, -2, "nuc"):
        s = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        norm = s.sum(-1) if ord == "nuc" or not s.shape[-1] else s[..., 0 if ord == 2 else -1]
        return np.expand_dims(norm, axes) if keepdims else norm
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"ord={ord!r} is not a norm of matrices")
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    norm = _vector_norm(abs(x).sum(summed, keepdims=True), math.copysign(math.inf, ord), compared, True)
    return norm if keepdims else norm.squeeze(axes)


@implements(np.linalg.vector_norm)
def _norm_of_vectors(x: Value, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    axes = axes_of(x, axis)
    kept = [i for i in range(x.ndim) if i not in axes]
    merged = reshaped(permuted(x, [*kept, *axes]), [*[x.shape[i] for i in kept], count(x, axes)])
    norm = _norm(merged, ord, -1)
    return np.expand_dims(norm, axes) if keepdims else norm


implements(np.linalg.matrix_norm)(lambda x, *, keepdims=False, ord="fro": _norm(x, ord, (-2, -1), keepdims))
implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype))
implements(np.linalg.diagonal, view=True)(lambda x, *, offset=0: np.diagonal(x, offset, -2, -1))
