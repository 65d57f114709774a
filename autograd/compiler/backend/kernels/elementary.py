"""exp, log, sin and their relatives as polynomials, so that they run on whole vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ....program.steps import DType
from .ir import F32, F64, I32, I64, Variable, Vec


class _Format(NamedTuple):
    integer: DType
    mantissa: int  # bits
    bias: int
    exp_terms: int  # enough for a quarter of an ulp where |r| <= ln(2) / 2
    log_terms: int
    ln2: tuple[float, float]  # a part that is exact when multiplied by any exponent, and the rest


_FORMATS = {
    F32: _Format(I32, 23, 127, 7, 4, (0.693359375, -2.1219444005469057e-4)),
    F64: _Format(I64, 52, 1023, 13, 10, (0.6931471803691238, 1.9082149292705877e-10)),
}
# The first three parts have 33 bits each, so their multiples are exact for angles up to _MAX_ANGLE.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)
_MAX_ANGLE = 2.0**20


def _polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    """Lowest power first. Even and odd powers form two chains, which the processor overlaps."""
    square = x * x

    def chain(terms: Sequence[float]) -> Vec:
        out = x.like(terms[-1])
        for term in terms[-2::-1]:
            out = out.times_plus(square, term)
        return out

    return chain(coefficients[1::2]).times_plus(x, chain(coefficients[::2]))


def _at_most(x: Vec, limit: float) -> Vec:
    return (x > limit).choose(limit, x)  # NaN fails the test, and so stays


def _nearest_multiple(x: Vec, unit: float) -> tuple[Vec, Vec]:
    """round(x / unit), as a float and as an integer."""
    form = _FORMATS[x.dtype]
    magic = x.like(1.5 * 2.0**form.mantissa)  # adding it rounds, and leaves the integer in the low bits
    shifted = x.times_plus(1 / unit, magic)
    return shifted - magic, shifted.bits_as(form.integer) - magic.bits_as(form.integer)


def _reduce(x: Vec) -> tuple[Vec, Vec]:
    """(k, q) with exp(x) = 2**k * (1 + q)."""
    form = _FORMATS[x.dtype]
    k, integer = _nearest_multiple(x, math.log(2))
    r = k.times_plus(-form.ln2[1], k.times_plus(-form.ln2[0], x))
    tail = _polynomial(r, [1 / math.factorial(n) for n in range(2, form.exp_terms + 1)])
    return integer, (r * r).times_plus(tail, r)


def _two_to(k: Vec, dtype: DType) -> Vec:
    form = _FORMATS[dtype]
    return ((k + form.bias) << form.mantissa).bits_as(dtype)


def exp(x: Vec) -> Vec:
    limit = 1.0 * _FORMATS[x.dtype].bias  # well past both overflow and the last subnormal
    vanishes = x < -limit  # as masked scores do; some processors are very slow to underflow
    k, q = _reduce(_at_most(vanishes.choose(0, x), limit))
    half = k >> 1  # 2**k itself may be out of range where the result is not
    return vanishes.choose(0, q + 1) * _two_to(half, x.dtype) * _two_to(k - half, x.dtype)


def _small_expm1(x: Vec) -> Vec:
    """For |x| up to 44."""
    k, q = _reduce(x)
    scale = _two_to(k, x.dtype)
    return scale.times_plus(q, scale - 1)


def expm1(x: Vec) -> Vec:
    return (x.call("fabs") < 40).choose(_small_expm1(x).call("copysign", x), exp(x) - 1)


def tanh(x: Vec) -> Vec:
    grown = _small_expm1(_at_most(2 * x.call("fabs"), 44))
    return (grown / (grown + 2)).call("copysign", x)


def log(x: Vec) -> Vec:
    form = _FORMATS[x.dtype]
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = subnormal.choose(x * 2.0**form.mantissa, x).bits_as(form.integer)
    # x = 2**k * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)
    k = (bits - x.like(math.sqrt(0.5)).bits_as(form.integer)) >> form.mantissa
    f = (bits - (k << form.mantissa)).bits_as(x.dtype) - 1
    power = subnormal.choose(k - form.mantissa, k).to(I32).to(x.dtype)
    s = f / (f + 2)  # log(1 + f) = 2 atanh(s)
    square = s * s
    series = square * _polynomial(square, [2 / (2 * n + 3) for n in range(form.log_terms)])
    out = power.times_plus(form.ln2[0], f - power.times_plus(-form.ln2[1], s * (f - series)))
    special = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(out, special)


def log1p(x: Vec) -> Vec:
    whole = x + 1
    lost = (x - (whole - 1)) / whole  # what rounding took from 1 + x
    out = log(whole)
    return whole.equals(1).choose(x, lost.equals(lost).choose(out + lost, out))


def logaddexp(x: Vec, y: Vec) -> Vec:
    gap = x.equals(y).choose(0, (x - y).call("fabs"))  # inf - inf would be NaN
    return (x > y).choose(x, y) + log1p(exp(-gap))


def sine(x: Vec, name: Literal["sin", "cos"]) -> Vec:
    angle = r = x.to(F64)
    k, quarter = _nearest_multiple(angle, math.pi / 2)
    for part in _HALF_PI:
        r = k.times_plus(-part, r)
    square = r * r
    odd, even = (
        square * _polynomial(square, [(-1) ** n / math.factorial(2 * n + first) for n in range(1, 9)])
        for first in (1, 0)
    )
    quarter += int(name == "cos")
    size = (quarter & 1).equals(0).choose(r.times_plus(odd, r).call("copysign", r), even + 1)
    out = Variable((quarter & 2).equals(0).choose(size, -size))
    with x.kernel.if_any(angle.call("fabs") > _MAX_ANGLE):
        out.set((angle.call("fabs") > _MAX_ANGLE).choose(angle.call(name), out.get()))  # the C library's
    return out.get().to(x.dtype)
