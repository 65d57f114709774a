"""Comparisons and choice."""

from collections.abc import Sequence

import numpy as np

from .base import Value, define, elementwise, implements, zero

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
logical_xor = elementwise(np.logical_xor)
logical_not = elementwise(np.logical_not)
isnan = elementwise(np.isnan)
isinf = elementwise(np.isinf)
isfinite = elementwise(np.isfinite)
signbit = elementwise(np.signbit)


def _choose(condition: Value, x: Value, y: Value) -> Value:
    chosen: Value = np.where(condition, x, y)
    return chosen[()]


where = define(
    "where",
    _choose,
    zero,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    kind="elementwise",
)


@implements(np.where)
def _where(condition: Value, /, *branches: Value) -> Value:
    if len(branches) == 1:
        raise ValueError("np.where takes both of its branches, or neither")
    return where(condition, *branches) if branches else np.nonzero(condition)


@implements(np.select)
def _select(condlist: Sequence[Value], choicelist: Sequence[Value], default: Value = 0) -> Value:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


# A condition that fails only at a singular point. Printed formulas leave out the `where` that it steers.
usually = define("usually", lambda condition: condition, kind="elementwise", composite=True)
