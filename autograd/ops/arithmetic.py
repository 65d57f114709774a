"""Arithmetic. Each rule turns `g`, the gradient of the result, into the gradient of one input.

`out` is the result, and `x` and `y` are the inputs. `saves` only saves memory: it says which of
their values the rules use, for all rules or for each.
"""

import operator

import numpy as np

from ..fast import kernels
from .base import EVERYTHING, FIRST, INPUTS, NOTHING, RESULT, SECOND, Op, Value, define, elementwise, zero

add = elementwise(
    np.add,
    lambda g, out, x, y: g,
    lambda g, out, x, y: g,
    forward=operator.add,
    symbol="+",
    saves=NOTHING,
)
subtract = elementwise(
    np.subtract,
    lambda g, out, x, y: g,
    lambda g, out, x, y: -g,
    forward=operator.sub,
    symbol="-",
    saves=NOTHING,
)
multiply = elementwise(
    np.multiply,
    lambda g, out, x, y: g * y,
    lambda g, out, x, y: g * x,
    forward=operator.mul,
    symbol="*",
    saves=(SECOND, FIRST),
)
divide = elementwise(
    np.divide,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * out / y,
    forward=operator.truediv,
    symbol="/",
    saves=(SECOND, EVERYTHING),
)
negative = elementwise(np.negative, lambda g, out, x: -g, forward=operator.neg, symbol="-", saves=NOTHING)
positive = elementwise(np.positive, lambda g, out, x: g, forward=lambda x: x, symbol="+", saves=NOTHING)
square = elementwise(np.square, lambda g, out, x: g * (2 * x), saves=INPUTS)
reciprocal = elementwise(np.reciprocal, lambda g, out, x: -g * out**2, saves=RESULT)


def _power_base(g: Value, out: Value, x: Value, y: Value) -> Value:
    if type(y) in (int, float):  # a number in the code, not a value that may change
        return g * y * (x if y == 2 else power(x, y - 1 if y else 0))
    y = _as_wide_as(out, y)
    return g * y * x ** (y - 1.0 + ((y == 0) & (x == 0)))  # 0**0 has slope 0, not 0 * inf


def _power_exponent(g: Value, out: Value, x: Value, y: Value) -> Value:
    x = _as_wide_as(out, x)
    return g * out * np.log(x + (x == 0))  # 0**y is flat in y


def _as_wide_as(out: Value, x: Value) -> Value:
    """The logarithm of a uint8, for one, would have only three digits."""
    return x if type(x) in (int, float, bool) or x.dtype == out.dtype else x.astype(out.dtype)


power: Op = elementwise(
    np.power, _power_base, _power_exponent, forward=kernels.power, symbol="**", saves=(INPUTS, EVERYTHING)
)
floor_divide = elementwise(np.floor_divide, zero, zero, symbol="//")
remainder = elementwise(
    np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.floor_divide(x, y), symbol="%"
)
fmod = elementwise(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))

# The same value, with no gradient: for a rule that hands a result on only to save working it out again.
constant = define("constant", lambda x: x, kind="elementwise", composite=True)
