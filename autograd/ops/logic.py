"""Comparisons and choice."""

import numpy as np

from .base import define, elementwise

less = elementwise(np.less, symbol="<")
less_equal = elementwise(np.less_equal, symbol="<=")
greater = elementwise(np.greater, symbol=">")
greater_equal = elementwise(np.greater_equal, symbol=">=")
equal = elementwise(np.equal, symbol="==")
not_equal = elementwise(np.not_equal, symbol="!=")
bitwise_and = elementwise(np.bitwise_and, symbol="&")
bitwise_or = elementwise(np.bitwise_or, symbol="|")
bitwise_xor = elementwise(np.bitwise_xor, symbol="^")
invert = elementwise(np.invert, symbol="~")
logical_and = elementwise(np.logical_and)
logical_or = elementwise(np.logical_or)
logical_not = elementwise(np.logical_not)
isnan = elementwise(np.isnan)
isinf = elementwise(np.isinf)
isfinite = elementwise(np.isfinite)

where = define(
    "where",
    lambda condition, x, y: np.where(condition, x, y)[()],
    lambda g, out, condition, x, y: np.zeros(g.shape, g.dtype),
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    numpy=np.where,
    kind="elementwise",
)
