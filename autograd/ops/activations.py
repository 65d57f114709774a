"""The functions of neural networks that NumPy lacks. None overflows, however large its input."""

import numpy as np

from .base import RESULT, Value, define
from .reductions import Axes, amax, restore_axes, total
from .shape import as_floats


@np.errstate(over="ignore")
def _sigmoid(z: Value) -> Value:
    return 1.0 / (1.0 + np.exp(-1.0 * z))


def _softplus(z: Value) -> Value:
    return np.maximum(z, 0) + np.log1p(np.exp(-1.0 * abs(z)))


def _shifted(z: Value, axis: Axes) -> Value:
    z = as_floats(z)
    return z - amax(z, axis=axis, keepdims=True)


def _softmax(z: Value, axis: Axes) -> Value:
    e = np.exp(_shifted(z, axis))
    return e / total(e, axis=axis, keepdims=True)


def _log_softmax(z: Value, axis: Axes) -> Value:
    z = _shifted(z, axis)
    return z - np.log(total(np.exp(z), axis=axis, keepdims=True))


def finite_max(z: Value, axis: Axes) -> Value:
    top = amax(z, axis=axis, keepdims=True) if z.size else z.sum(axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)  # inf - inf would be NaN


@np.errstate(over="ignore")
def _weights(z: Value, axis: Axes) -> Value:
    z = as_floats(z)
    e = np.exp(z - finite_max(z, axis))
    whole = total(e, axis=axis, keepdims=True)
    return e / (whole + (whole == 0))


@np.errstate(divide="ignore", over="ignore")
def _logsumexp(z: Value, axis: Axes, keepdims: bool) -> Value:
    z = as_floats(z)
    top = finite_max(z, axis)
    out = np.log(total(np.exp(z - top), axis=axis, keepdims=keepdims))
    return out + top.reshape(out.shape)


sigmoid = define(
    "sigmoid",
    _sigmoid,
    lambda g, a, z: g * a * (1 - a),
    symbol="σ",
    kind="elementwise",
    composite=True,
    saves=RESULT,
)
relu = define(
    "relu", lambda z: np.maximum(z, 0), lambda g, a, z: g * (z >= 0), kind="elementwise", composite=True
)
softplus = define("softplus", _softplus, lambda g, a, z: g * sigmoid(z), kind="elementwise", composite=True)
softmax = define(
    "softmax",
    _softmax,
    lambda g, a, z, axis: a * (g - total(g * a, axis=axis, keepdims=True)),
    composite=True,
)
# As softmax, but a row that is all -inf gives zeros: none of its entries is possible.
masked_softmax = define("masked_softmax", _weights, *softmax.rules, symbol="softmax", composite=True)
log_softmax = define(
    "log_softmax",
    _log_softmax,
    lambda g, out, z, axis: g - np.exp(out) * total(g, axis=axis, keepdims=True),
    composite=True,
)
logsumexp = define(
    "logsumexp",
    _logsumexp,
    lambda g, out, z, axis, keepdims: restore_axes(g, z, axis) * masked_softmax(z, axis=axis),
    composite=True,
)
