"""Numbers as a person writes them: `1 / 3`, `sqrt(8)`, `sqrt(2 * pi)`, or else a few digits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from . import operations as ops
from .terms import Form, Symbol, Term, call, number

SHORT_DIGITS = 10  # a number with no more than these was probably typed as it is
ROUNDED_DIGITS = 6
MAX_RATIO = 100  # the largest numerator or denominator that is recognised

PI = Symbol("pi", Form((), np.dtype(float)))


def familiar_number(value: float) -> Term:
    if not math.isfinite(value) or value == float(f"{value:.{SHORT_DIGITS}g}"):
        return number(value)
    if math.isclose(value, short := float(f"{value:.{SHORT_DIGITS}g}"), rel_tol=1e-15):
        return number(short)
    if found := min(_exact_forms(abs(value)), key=lambda x: x.length, default=None):
        return found if value > 0 else _negated(found)
    short = float(f"{value:.{ROUNDED_DIGITS}g}")
    is_misleading = short == float(f"{value:.2g}")  # 1 - 1e-12 is not 1
    return number(value if is_misleading else short)


def _negated(term: Term) -> Term:
    if term.is_a(ops.multiply, ops.divide):
        return term.with_args([_negated(term.args[0]), term.args[1]])
    return call(ops.negative, term)


def _exact_forms(value: float) -> Iterator[Term]:
    logarithms = [(math.log(n), call(ops.log, number(n))) for n in (2, 10)]
    for form in _multiples(value, [(math.pi, PI), *logarithms]):
        yield form
    for form in _multiples(value**2, [(math.pi, PI)]) if 1e-9 < value < 1e9 else ():
        inverse = form.is_a(ops.divide) and form.args[0] is number(1)
        yield call(ops.divide, number(1), call(ops.sqrt, form.args[1])) if inverse else call(ops.sqrt, form)


def _multiples(value: float, units: list[tuple[float, Term]]) -> Iterator[Term]:
    """`value` as a ratio of small whole numbers, alone, times a unit, or over one."""
    for unit, term, power in [(1.0, PI, 0), *[(*pair, power) for pair in units for power in (1, -1)]]:
        if ratio := _ratio(value / unit**power):
            top, bottom = _times(ratio.numerator, term, power > 0), _times(ratio.denominator, term, power < 0)
            yield top if bottom is number(1) else call(ops.divide, top, bottom)


def _ratio(value: float) -> Fraction | None:
    if not 1e-6 < value < 1e6:
        return None
    ratio = (
        Fraction(value).limit_denominator(MAX_RATIO)
        if value > 1
        else 1 / Fraction(1 / value).limit_denominator(MAX_RATIO)
    )
    is_small = (
        min(ratio.numerator, ratio.denominator) == 1 or max(ratio.numerator, ratio.denominator) <= MAX_RATIO
    )
    return ratio if is_small and math.isclose(ratio, value, rel_tol=2e-15) else None


def _times(n: int, unit: Term, present: bool) -> Term:
    return number(n) if not present else unit if n == 1 else call(ops.multiply, number(n), unit)
