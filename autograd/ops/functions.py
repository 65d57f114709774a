"""Elementwise functions of real numbers."""

import math

import numpy as np

from .activations import sigmoid
from .arithmetic import subtract
from .base import INPUTS, RESULT, Value, define, elementwise, implements, zero

LN2, LN10 = math.log(2), math.log(10)

exp = elementwise(np.exp, lambda g, out, x: g * out, saves=RESULT)
log = elementwise(np.log, lambda g, out, x: g / x, saves=INPUTS)
exp2 = elementwise(np.exp2, lambda g, out, x: g * out * LN2)
expm1 = elementwise(np.expm1, lambda g, out, x: g * np.exp(x))  # out + 1 would round to 0 below -37
log2 = elementwise(np.log2, lambda g, out, x: g / (x * LN2))
log10 = elementwise(np.log10, lambda g, out, x: g / (x * LN10))
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))
sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out), saves=RESULT)
tanh = elementwise(np.tanh, lambda g, out, x: g * (1 - out**2), saves=RESULT)
cbrt = elementwise(np.cbrt, lambda g, out, x: g / (3 * out**2))
sign = elementwise(np.sign, zero)
floor = elementwise(np.floor, zero)
ceil = elementwise(np.ceil, zero)
rint = elementwise(np.rint, zero)
trunc = elementwise(np.trunc, zero)
rounded = define("round", lambda x, decimals: np.round(x, decimals), zero, kind="elementwise")


def _absolute_rule(g: Value, out: Value, x: Value) -> Value:
    return signed(g, x) if getattr(g, "requires_grad", False) else g * np.sign(x)


# Where x and a varying g are both 0, a smooth function goes through the kink, as cos(abs(x)) does. Its second
# derivative is not the 0 that the kink's slope would make of it.
signed = define(
    "signed",
    lambda g, x: g * np.sign(x),
    lambda u, out, g, x: u * np.sign(x),
    lambda u, out, g, x: np.where((x == 0) & (g == 0) & (u != 0), np.nan, 0),
    kind="elementwise",
    composite=True,
)
absolute = elementwise(np.absolute, _absolute_rule, symbol="abs")
fabs = elementwise(np.fabs, *absolute.rules)
copysign = elementwise(np.copysign, lambda g, out, x, y: g * np.sign(x) * np.sign(out), zero)

# `x - y`, but -inf wherever x is, so that an impossible path has no weight even beside another.
gap = define(
    "gap",
    lambda x, y: x - np.where(x == -np.inf, 0, y),
    *subtract.rules,
    symbol="-",
    kind="elementwise",
    composite=True,
)
logaddexp = elementwise(
    np.logaddexp, lambda g, out, x, y: g * sigmoid(gap(x, y)), lambda g, out, x, y: g * sigmoid(gap(y, x))
)
logaddexp2 = elementwise(
    np.logaddexp2,
    lambda g, out, x, y: g * sigmoid(gap(x, y) * LN2),
    lambda g, out, x, y: g * sigmoid(gap(y, x) * LN2),
)


def _if_greater(g: Value, x: Value, y: Value) -> Value:
    """All of `g` where x is the greater, and half at a tie."""
    return g * ((x > y) + 0.5 * (x == y).astype(g.dtype))


maximum = elementwise(
    np.maximum, lambda g, out, x, y: _if_greater(g, x, y), lambda g, out, x, y: _if_greater(g, y, x)
)
minimum = elementwise(
    np.minimum, lambda g, out, x, y: _if_greater(g, y, x), lambda g, out, x, y: _if_greater(g, x, y)
)

implements(np.fmax)(lambda x, y: maximum(np.where(x != x, y, x), np.where(y != y, x, y)))
implements(np.fmin)(lambda x, y: minimum(np.where(x != x, y, x), np.where(y != y, x, y)))
implements(np.round, np.around)(lambda a, decimals=0: rounded(a, decimals=int(decimals)))


@implements(np.clip)
def _clip(
    a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


@implements(np.nan_to_num)
def _nan_to_num(x: Value, *, nan: Value = 0.0, posinf: Value = None, neginf: Value = None) -> Value:
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    ends = np.where(x > 0, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    return np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, ends).astype(x.dtype))
