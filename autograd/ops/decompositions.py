"""Eigenvalues, singular values, QR and least squares. Each takes a stack of matrices too, but for lstsq."""

import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from .base import Op, Unsupported, Value, define, implements
from .linalg import matmul
from .matrices import solve
from .results import Cotangents, several, unpack
from .shape import as_array, as_floats, concatenate

TIE = 1000  # between values that are this many roundings of the largest apart, or fewer, vectors are noise
EQUAL = 16 * sys.float_info.epsilon  # of the largest value: the error of LAPACK, which NumPy runs in float64
ROUNDING_ONLY = 1e-8  # a larger cutoff for singular values drops more than rounding errors


class EighResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


class SVDResult(NamedTuple):
    U: Value
    S: Value
    Vh: Value


class QRResult(NamedTuple):
    Q: Value
    R: Value


def _row(v: Value) -> Value:
    return v[..., None, :]


def _column(v: Value) -> Value:
    return v[..., None]


def _skew(x: Value) -> Value:
    return x - x.mT


def _eps(x: Value) -> float:
    return float(np.finfo(x.dtype).eps)


def _negligible(x: Value, beside: Value) -> Value:
    """Where `x` is within the rounding errors of the largest entry of the matrix `beside`."""
    return abs(x) <= TIE * _eps(x) * abs(beside).max((-2, -1), keepdims=True)


def _vanishes(x: Value, values: Value) -> Value:
    """Where `x` cannot be told from 0. Values stay accurate far closer together than their vectors do."""
    return abs(x) <= EQUAL * abs(_row(values)).max(-1, keepdims=True)


def _over_gaps(turn: Value, size: Value, gaps: Value, tied: Value, doubtful: Value) -> Value:
    """`turn / gaps`: the gradient through the vectors' turning towards each other.

    Tied vectors may be turned freely. That adds nothing if the function does not change with it, which shows
    in a `turn` that is negligible beside `size`. Otherwise there is no gradient. Nor can one be found for a
    `doubtful` pair, whose values are used too: that is 0 / 0, and would take the function's next derivative.
    """
    at_tie = np.where(doubtful | ~_negligible(turn, size), np.nan, 0).astype(turn.dtype)
    return turn * np.where(tied, at_tie, 1 / np.where(tied, 1, gaps))


def _either(x: Value) -> Value:
    return _row(x) | _column(x)


def _spectral(
    values: Value, g_values: Value, turn: Value, size: Value, used: tuple[Value, Value]
) -> tuple[Value, Value]:
    """A gradient in the basis of the vectors, and its doubtful pairs. `used` marks values, and vectors."""
    eye, gaps = np.eye(values.shape[-1], dtype=bool), _row(values) - _column(values)
    tied, doubtful, inner = _negligible(gaps, _row(values)), _either(used[0]) & _either(used[1]), 0
    if g_values is not None:  # tied values share their gradients evenly, as in `max`
        sharing = ((_vanishes(gaps, values) & ~_either(used[1])) | eye).astype(values.dtype)
        inner = eye * _row((sharing * _row(g_values)).sum(-1) / sharing.sum(-1))
    if turn is not None:
        inner = inner + _over_gaps(turn, size, gaps, tied, doubtful & ~eye) / 2
    return inner, doubtful


def _eigh_rule(g: Cotangents, out: tuple[Value, ...], a: Value, UPLO: str = "L") -> Value:
    (w, v), n = out, a.shape[-1]
    if not a.size:
        return np.zeros(a.shape, a.dtype)
    along = None if g[1] is None else v.mT @ g[1]
    turn = None if along is None else _skew(along)
    share = v @ _spectral(w, g[0], turn, along, (g.used(0), g.used(1).any(-2)))[0] @ v.mT
    read = (2 * np.tri(n) - np.eye(n)).astype(share.dtype)  # one triangle stands for both
    return share * (read if UPLO == "L" else read.T)


def _folded(g: Value, basis: Value, k: int) -> Value:
    """The gradient of the first `k` columns of a square `basis`. The others turn to stay at right angles."""
    if g is None or basis.shape[-1] == k:
        return g
    rest, g_rest = basis[..., k:], g[..., k:]
    along = rest.mT @ g_rest
    is_free = _negligible(_skew(along), along).all((-2, -1), keepdims=True)  # among themselves they are tied
    return (g[..., :k] - rest @ (g_rest.mT @ basis[..., :k])) * np.where(is_free, 1, np.nan).astype(g.dtype)


def _svd_rule(g: Cotangents, out: tuple[Value, ...], a: Value, full_matrices: bool) -> Value:
    (u, s, v), k = (out[0], out[1], out[2].mT), min(a.shape[-2:])
    if not a.size:
        return np.zeros(a.shape, a.dtype)
    g_u, g_s, g_v = _folded(g[0], u, k), g[1], _folded(None if g[2] is None else g[2].mT, v, k)
    u, v = u[..., :k], v[..., :k]
    vectors = g.used(0).any(-2)[..., :k] | g.used(2).any(-1)[..., :k]
    is_zero = _negligible(_row(s), _row(s))
    if g_s is not None:  # a singular value has a kink at 0, as `abs` has, unless the function is flat there
        g_s = g_s * (vectors | (~_vanishes(_row(s), s) | _negligible(_row(g_s), _row(g_s)))[..., 0, :])
    if g_u is None and g_v is None:
        return u @ _spectral(s, g_s, None, None, (g.used(1), vectors))[0] @ v.mT

    left, right = [np.zeros((k, k), s.dtype) if x is None else y.mT @ x for x, y in ((g_u, u), (g_v, v))]
    size, apart = abs(left) + abs(right), ~np.eye(k, dtype=bool)
    inner, doubtful = _spectral(s, g_s, _skew(left + right), size, (g.used(1), vectors))
    sums = _row(s) + _column(s)
    inner = inner + _over_gaps(_skew(left - right), size, sums, is_zero & is_zero.mT, doubtful & apart) / 2
    share, doubtful = u @ inner @ v.mT, _row(g.used(1) & vectors)
    if g_u is not None and a.shape[-2] > k:  # vectors also turn out of the space that they span
        share = share + _over_gaps(g_u - u @ left, g_u, _row(s), is_zero, doubtful) @ v.mT
    if g_v is not None and a.shape[-1] > k:
        share = share + u @ _over_gaps(g_v - v @ right, g_v, _row(s), is_zero, doubtful).mT
    return share


def _qr_rule(g: Cotangents, out: tuple[Value, ...], a: Value, mode: str) -> Value:
    k = min(a.shape[-2:])
    q, r = out[0][..., :k], out[1][..., :k, :]
    g_q = np.zeros(q.shape, q.dtype) if g[0] is None else _folded(g[0], out[0], k)
    g_r = np.zeros(r.shape, r.dtype) if g[1] is None else g[1][..., :k, :]
    if a.shape[-1] > k:  # the further columns of R are Q.T times those of `a`
        g_q = g_q + a[..., k:] @ g_r[..., k:].mT
    m = r[..., :k] @ g_r[..., :k].mT - g_q.mT @ q
    share = solve(r[..., :k], (g_q + q @ _symmetric(m)).mT).mT
    return share if a.shape[-1] == k else concatenate(share, q @ g_r[..., k:], axis=a.ndim - 1)


def _pinv_rule(g: Value, p: Value, a: Value, rtol: float) -> Value:
    """For changes that keep the rank: across any other, the pseudo-inverse jumps."""
    if a.shape[-2] < a.shape[-1]:  # so that no product below is larger than `a`
        return _pinv_rule(g.mT, p.mT, a.mT, rtol).mT
    left, right = g.mT @ (p @ p.mT), p.mT @ (p @ g.mT)
    return left - a @ (p @ left) + right - right @ (p @ a) - p.mT @ (g @ p.mT)


def _lstsq_rule(g: Cotangents, out: tuple[Value, ...], a: Value, b: Value, rcond: float) -> list[Value]:
    x, g_a, g_b = out[0], np.zeros(a.shape, a.dtype), np.zeros(b.shape, b.dtype)
    if g[0] is not None:
        p = pinv(a, rtol=rcond)
        g_a, g_b = _pinv_rule(g[0] @ b.mT, p, a, rcond), p.mT @ g[0]
    if g[1] is not None and g[1].size:
        slope = 2 * g[1] * (b - a @ x)
        g_a, g_b = g_a - slope @ x.mT, g_b + slope
    if g[3] is not None:
        factors = unpack(svd(a, full_matrices=False))
        g_a = g_a + _svd_rule(Cotangents([None, g[3], None], factors), factors, a, False)
    return [g_a, g_b]


eigh = several("eigh", np.linalg.eigh, _eigh_rule, spelling="np.linalg.eigh", core_ndims=(2,))
svd: Op = several("svd", np.linalg.svd, _svd_rule, spelling="np.linalg.svd", core_ndims=(2,))
qr = several("qr", np.linalg.qr, _qr_rule, spelling="np.linalg.qr", core_ndims=(2,))
pinv: Op = define("pinv", np.linalg.pinv, _pinv_rule, spelling="np.linalg.pinv", core_ndims=(2,))
lstsq = several("lstsq", np.linalg.lstsq, joint=_lstsq_rule, spelling="np.linalg.lstsq")


@implements(np.linalg.eigh)
def _eigh(a: Value, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}")
    return EighResult(*unpack(eigh(a) if UPLO.upper() == "L" else eigh(a, UPLO="U")))


def _symmetric(a: Value) -> Value:
    """The matrix that NumPy takes `a` for when it is told that `a` is Hermitian."""
    return np.tril(a) + np.tril(a, -1).mT


@implements(np.linalg.svd)
def _svd(a: Value, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Value:
    if hermitian and compute_uv:
        raise Unsupported("hermitian=True: leave it out, or use np.linalg.eigh")
    factors = unpack(svd(_symmetric(a) if hermitian else a, full_matrices=bool(full_matrices and compute_uv)))
    return SVDResult(*factors) if compute_uv else factors[1]


@implements(np.linalg.qr)
def _qr(a: Value, mode: str = "reduced") -> Value:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported(f"mode={mode!r}")
    q, r = unpack(qr(a, mode="complete" if mode == "complete" else "reduced"))
    return r if mode == "r" else QRResult(q, r)


@implements(np.linalg.pinv)
def _pinv(
    a: Value, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = 1e-15
) -> Value:
    a = as_floats(_symmetric(a) if hermitian else a)
    if rtol is None:
        rtol = _eps(a) * max(a.shape[-2:])
    cutoff = float(rtol if rcond is None else rcond)
    if _drops_only_rounding(cutoff, a):
        return pinv(a, rtol=cutoff)
    u, s, vh = _svd(a, full_matrices=False)
    rank = s > cutoff * s[..., :1]
    return (vh.mT * _row(np.where(rank, 1 / np.where(rank, s, 1), 0))) @ u.mT


def _drops_only_rounding(cutoff: float, a: Value) -> bool:
    return cutoff <= max(ROUNDING_ONLY, _eps(a) * min(max(a.shape[-2:]), TIE))


@implements(np.linalg.lstsq)
def _lstsq(a: Value, b: Value, rcond: float | None = None) -> tuple[Value, ...]:
    a, b = as_floats(a), as_floats(b)
    eps = sys.float_info.epsilon  # NumPy solves in float64, whatever the dtype
    cutoff = eps * max(a.shape[-2:]) if rcond is None else eps if rcond < 0 else float(rcond)
    if rcond is not None and not _drops_only_rounding(cutoff, a):
        raise Unsupported(f"rcond={rcond}, which cuts the matrix down: write np.linalg.pinv(a, {rcond}) @ b")
    x, *others = unpack(lstsq(a, b[:, None] if b.ndim == 1 else b, rcond=cutoff))
    return x[:, 0] if b.ndim == 1 else x, *others


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigh(a, UPLO).eigenvalues)
implements(np.linalg.svdvals)(lambda x: _svd(x, compute_uv=False))


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Value:
    arrays = [as_array(x) for x in arrays]
    if len(arrays) < 2:
        raise ValueError("np.linalg.multi_dot takes at least two arrays")
    while len(arrays) > 1:  # always the neighbours with the smallest product
        sizes = [x.size * y.size / max(x.shape[-1], 1) ** 2 for x, y in itertools.pairwise(arrays)]
        i = sizes.index(min(sizes))
        arrays[i : i + 2] = [matmul(*arrays[i : i + 2])]
    return arrays[0]
