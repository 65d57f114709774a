"""Elementwise functions of real numbers."""

import numpy as np

from .base import Value, elementwise

exp = elementwise(np.exp, lambda g, out, x: g * out)
log = elementwise(np.log, lambda g, out, x: g / x)
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))
sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out))
tanh = elementwise(np.tanh, lambda g, out, x: g * (1 - out**2))
sign = elementwise(np.sign)
absolute = elementwise(np.absolute, lambda g, out, x: g * np.sign(x), symbol="abs")


def _if_greater(g: Value, x: Value, y: Value) -> Value:
    """All of `g` where x is the greater, and half at a tie."""
    return g * np.where(x == y, 0.5, x > y).astype(g.dtype)


maximum = elementwise(
    np.maximum, lambda g, out, x, y: _if_greater(g, x, y), lambda g, out, x, y: _if_greater(g, y, x)
)
minimum = elementwise(
    np.minimum, lambda g, out, x, y: _if_greater(g, y, x), lambda g, out, x, y: _if_greater(g, x, y)
)
