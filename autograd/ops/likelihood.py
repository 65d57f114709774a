"""The log loss of a label `y`, from a probability `a` or from its logit `z`."""

import numpy as np

from .activations import log_softmax, sigmoid, softmax
from .arithmetic import divide
from .base import Value, define
from .reductions import restore_axes
from .shape import as_floats


def _log_loss(a: Value, y: Value) -> Value:
    # A term whose weight is 0 counts as 0, even where its logarithm is infinite.
    return -(y * np.log(a + (y == 0)) + (1 - y) * np.log(1 - a + (y == 1)))


def _logit_loss(z: Value, y: Value) -> Value:
    z = as_floats(z)
    wrong = (z > 0.0).astype(z.dtype) - y
    return wrong * np.where(wrong == 0.0, 0.0, z) + np.log1p(np.exp(-abs(z)))


# Division in which 0 / 0 is 0, for those same terms.
ratio = define(
    "ratio", lambda x, y: x / (y + (x == 0)), *divide.rules, symbol="/", kind="elementwise", composite=True
)
log_loss = define(
    "log_loss",
    _log_loss,
    lambda g, out, a, y: g * (ratio(1 - y, 1 - a) - ratio(y, a)),
    lambda g, out, a, y: g * (np.log(1 - a) - np.log(a)),
    symbol="log loss",
    kind="elementwise",
    composite=True,
)
logit_loss = define(
    "logit_loss",
    _logit_loss,
    lambda g, out, z, y: g * (sigmoid(z) - y),
    lambda g, out, z, y: -g * z,
    symbol="log loss of σ",
    kind="elementwise",
    composite=True,
)
class_loss = define(  # for many classes: `y` is boolean, and true once along `axis`
    "class_loss",
    lambda z, y, axis: -np.where(y, log_softmax(z, axis=axis), 0).sum(axis),
    lambda g, out, z, y, axis: restore_axes(g, z, axis) * (softmax(z, axis=axis) - y),
    symbol="log loss of softmax",
    composite=True,
)
