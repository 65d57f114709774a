"""scipy.special for Tensors. Its ufuncs take them as they are; here are the functions that are not ufuncs."""

import math
from typing import Any

import numpy as np
from scipy import special

from ..extend import check, peek
from ..ops import Value
from ..ops import special as ops
from ..ops.arithmetic import constant
from ..ops.reductions import axes_of
from ..ops.shape import as_floats
from .forwarding import array, forward_to, instead_of

__getattr__ = forward_to(special)


@instead_of(special.logsumexp)
def logsumexp(
    a: Value, axis: Any = None, b: Value = None, keepdims: bool = False, return_sign: bool = False
) -> Value:
    """log(sum(b * exp(a))), without overflow. With `return_sign`, that of the sum's size, and its sign."""
    a = np.atleast_1d(as_floats(array(a)))
    if b is None and not return_sign:
        return ops.scipy_logsumexp(a, axis=axes_of(a, axis), keepdims=bool(keepdims))
    b = 1 if b is None else b if type(b) in (int, float) else array(b)
    a = np.broadcast_to(a, np.broadcast_shapes(a.shape, np.shape(b)))
    a = a.astype(np.result_type(a.dtype, getattr(b, "dtype", b)), copy=False)
    axes = axes_of(a, axis)
    top = constant(np.where(b == 0, -np.inf, a).max(axes, keepdims=True))
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(all="ignore"):
        # A term with no weight counts as 0, however large it is.
        too_large = (b == 0) & ~(a - top < (limit := math.log(np.finfo(a.dtype).max) - 1))
        total = (b * np.exp(np.where(too_large, limit, a - top))).sum(axes, keepdims=True)
        out = np.log(abs(total) if return_sign else total) + top
    out, sign = np.where((a == -np.inf).all(axes, keepdims=True), -np.inf, out), np.sign(total)
    if not keepdims:
        out, sign = out.squeeze(axes), sign.squeeze(axes)
    return (out, sign) if return_sign else out


@instead_of(special.softmax)
def softmax(x: Value, axis: Any = None) -> Value:
    """exp(x) / sum(exp(x)), over all entries unless an `axis` is given."""
    return array(x).softmax(axis)


@instead_of(special.log_softmax)
def log_softmax(x: Value, axis: Any = None) -> Value:
    """The logarithm of `softmax(x, axis)`, which stays finite where that underflows."""
    return array(x).log_softmax(axis)


@instead_of(special.polygamma)
def polygamma(n: Value, x: Value) -> Value:
    """The nth derivative of digamma at x. It has no derivative in n."""
    return ops.polygamma(n if type(n) is int else array(n), array(x))


@instead_of(special.multigammaln)
def multigammaln(a: Value, d: int) -> Value:
    """The logarithm of the gamma function of dimension d, for a > (d - 1) / 2."""
    a = as_floats(array(a))
    if np.ndim(d) or d % 1:
        raise ValueError(f"the dimension d of multigammaln is a whole number, not {d!r}")
    d = int(d)
    check(~(peek(a) <= (d - 1) / 2), lambda a: special.multigammaln(a, d), peek(a))
    halves = np.arange(d, dtype=a.dtype) / 2
    return ops.gammaln(a[..., None] - halves).sum(-1) + d * (d - 1) / 4 * math.log(math.pi)
