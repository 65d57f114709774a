"""Sums of products: numbers are multiplied out, like terms are merged, and positive terms come first."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import partial, reduce
from typing import NamedTuple

from ..program.steps import Shape
from . import operations as ops
from .rewrites import rewrite_top
from .rewrites.notation import is_padded
from .terms import (
    Number,
    Symbol,
    Term,
    arithmetic,
    bare,
    call,
    is_number,
    number,
    parts,
    spread,
    symbols_in,
)

MAX_POWER = 16
MULTILINEAR = (ops.matmul, ops.outer, ops.einsum)
LINEAR = {  # in which input
    **dict.fromkeys([ops.sum, ops.mean, ops.cumsum, ops.transpose, ops.reshape, ops.getitem], 0),
    **dict.fromkeys([ops.diag, ops.diagonal, ops.trace, ops.tril, ops.triu], 0),
    ops.solve: 1,
}
Coefficient = Fraction | float  # a fraction if it came from whole numbers, so that x / 5 is not 0.2 * x


class Product(NamedTuple):
    coefficient: Coefficient
    powers: dict[Term, int]

    def scaled(self, factor: Coefficient) -> Product:
        return Product(_neat(self.coefficient * factor), self.powers)

    def times(self, other: Product, power: int = 1) -> Product:
        powers = dict(self.powers)
        for base, n in other.powers.items():
            powers[base] = powers.get(base, 0) + n * power
        a, b = self.coefficient, other.coefficient ** abs(power)
        return Product(_neat(a / b if power < 0 else a * b), {x: n for x, n in powers.items() if n})

    def only(self, bases: Iterable[Term]) -> Product:
        return Product(Fraction(1), {base: self.powers[base] for base in bases})


Sum = list[Product]
ONE = Product(Fraction(1), {})


def arrange(term: Term) -> Term:
    """`term`, of the same shape, with its arithmetic in order at every level."""
    if not term.args:
        return term
    if term.arranged is None:
        try:
            new = build(collect(term))
        except ArithmeticError:  # its numbers multiply out to more or less than a float holds
            new = term
        if term.dtype.kind == "f" and new.dtype.kind != "f" and not is_numbers(new):
            new = call(ops.multiply, number(1.0), new)
        term.arranged = _filling(new, term.shape)
    return term.arranged


def _filling(term: Term, shape: Shape) -> Term:
    return spread(number(float(term.value)) if shape and isinstance(term, Number) else term, shape)


def is_numbers(term: Term) -> bool:
    return isinstance(term, Number) or (term.is_a(ops.where) and all(map(is_numbers, term.args[1:])))


def exact(term: Term) -> Coefficient | None:
    """A finite number's value."""
    return _neat(float(term.value)) if isinstance(term, Number) and math.isfinite(term.value) else None


def _neat(x: Coefficient) -> Coefficient:
    """`x` without the error in its last digit: 0.1 * 3 is 0.3, and 1 / 49 * 98 is 2."""
    if isinstance(x, Fraction) and max(abs(x.numerator), x.denominator) < 2**53:
        return x
    x = float(x)
    if not math.isfinite(x):
        raise OverflowError
    if math.isclose(x, short := float(f"{x:.10g}"), rel_tol=5e-16):
        x = short
    elif abs(x) < 1e3 and math.isclose(x, simple := Fraction(x).limit_denominator(10**4), rel_tol=5e-16):
        return simple if abs(simple.numerator) <= 12 else x
    return Fraction(x) if x.is_integer() and abs(x) < 2**53 else x


def is_arithmetic(term: Term) -> bool:
    """Whether it is a step of a rational function. On truth values and unsigned integers none is."""
    if term.dtype.kind not in "fi":
        return False
    if term.is_a(ops.power):
        n = exact(term.args[1])
        whole = n is not None and n % 1 == 0 and -MAX_POWER <= n <= MAX_POWER
        return whole and not is_number(term.args[0], 0)
    if term.is_a(ops.divide):
        return not is_number(bare(term.args[1]), 0)
    return term.is_a(ops.add, ops.subtract, ops.negative, ops.multiply)


def collect(term: Term) -> Sum:
    """`term` as a sum of products. Broadcasts are dropped, and no brackets are multiplied out."""
    if term.collected is None:
        term.collected = _collected(bare(term))
    return list(term.collected)


def _collected(term: Term) -> Sum:
    if (value := exact(term)) is not None:
        return [ONE.scaled(value)] if value else []
    if term.is_a(ops.astype):
        return collect(term.args[0])
    if term.is_a(ops.power) and (n := exact(term.args[1])) and 2 * n % 2 == 1 and -MAX_POWER < n < MAX_POWER:
        return collect(call(ops.power, call(ops.sqrt, term.args[0]), number(int(2 * n))))
    if not is_arithmetic(term):
        return _function(term)
    a, b = (x.args[0] if is_padded(x) else x for x in (term.args[0], term.args[-1]))
    if term.is_a(ops.negative):
        return negated(collect(a))
    if term.is_a(ops.add, ops.subtract):
        return _merged(collect(a) + (collect(b) if term.is_a(ops.add) else negated(collect(b))))
    if term.is_a(ops.power):
        assert isinstance(b, Number)
        left, right, power = ONE, as_product(a), int(b.value)
    else:
        left, right, power = as_product(a), as_product(b), 1 if term.is_a(ops.multiply) else -1
    if power < 0 and not right.coefficient:
        return [Product(Fraction(1), {term: 1})]
    return opened(left.times(right, power))


def as_product(term: Term) -> Product:
    products = collect(term)
    if len(products) < 2:
        return products[0] if products else ONE.scaled(0)
    sign = 1 if any(p.coefficient > 0 for p in products) else -1
    size = max(products[0].coefficient, -products[0].coefficient)
    if any(abs(p.coefficient) != size or not p.powers for p in products):
        return Product(Fraction(sign), {build([p.scaled(sign) for p in products]): 1})
    signs = [Product(Fraction(sign if p.coefficient > 0 else -sign), p.powers) for p in products]
    return Product(sign * size, {build(signs): 1})


def opened(product: Product) -> Sum:
    """A bracket with nothing but a sign before it is no product."""
    if abs(product.coefficient) == 1 and list(product.powers.values()) == [1]:
        [base] = product.powers
        if _is_sum(base):
            return [p.scaled(product.coefficient) for p in collect(base)]
    return [product] if product.coefficient else []


def _is_sum(term: Term) -> bool:
    return term.is_a(ops.add, ops.subtract) and is_arithmetic(term)


def negated(products: Sum) -> Sum:
    return [p.scaled(-1) for p in products]


def _merged(products: Sum) -> Sum:
    """Add up like terms, and choices that hang on one condition."""
    alike: dict[object, Product] = {}
    choices: dict[Term, Sum] = {}
    for p in products:
        if list(p.powers.values()) == [1] and (base := next(iter(p.powers))).is_a(ops.where):
            choices.setdefault(base.args[0], []).append(p)
        key = frozenset(p.powers.items())
        alike[key] = Product(_neat(p.coefficient + alike[key].coefficient), p.powers) if key in alike else p
    for condition, group in choices.items():
        if len(group) > 1:
            branches = [
                build(_merged([q.scaled(p.coefficient) for p in group for q in _branch(p, i)]))
                for i in (1, 2)
            ]
            rest = [p for p in products if p not in group]
            return _merged(rest + collect(call(ops.where, condition, *branches)))
    return [p for p in alike.values() if p.coefficient]


def _branch(choice: Product, i: int) -> Sum:
    return collect(next(iter(choice.powers)).args[i])


def _function(term: Term) -> Sum:
    """A step that is not arithmetic, with the factors that can stand outside it taken out."""
    if term.args:
        outside, rest = _taken_out(term) if term.op in (*LINEAR, *MULTILINEAR) else (ONE, term)
        if outside.coefficient < 0:  # before a bracket inside takes the sign in
            return opened(outside.times(as_product(rest)))
        inner = term.with_args(arrange(x) if x.dtype.kind == "f" else x for x in term.args)
        if (new := rewrite_top(inner)) is not inner:
            return collect(new)
        outside, rest = _taken_out(inner)
        if outside != ONE:
            return opened(outside.times(as_product(rest))) if outside.coefficient else []
        term = inner
    return [Product(Fraction(1), {term: 1})]


def _taken_out(term: Term) -> tuple[Product, Term]:
    if term.is_a(ops.where):
        a, b = map(as_product, term.args[1:])
        common = a.only(base for base, n in a.powers.items() if b.powers.get(base) == n)
        return common, call(ops.where, term.args[0], *(build(opened(p.times(common, -1))) for p in (a, b)))
    bilinear = term.op in MULTILINEAR
    if not bilinear and term.op not in LINEAR:
        return ONE, term
    outside, args = ONE, list(term.args)
    for i, arg in enumerate(args):
        if not bilinear and i != LINEAR[term.op]:
            continue
        product = as_product(arg)
        taken = product.only(x for x in product.powers if same_throughout(x, term)).scaled(
            product.coefficient
        )
        if not taken.coefficient:
            return taken, term
        rest = build(opened(product.times(taken, -1)))
        if bilinear and rest.dtype.kind != "f" and not isinstance(rest, Number):
            continue
        if rest.shape == bare(arg).shape or not any(x.shape for x in taken.powers):
            outside, args[i] = outside.times(taken), _filling(rest, arg.shape)
    return outside, term.with_args(args)


def same_throughout(factor: Term, linear: Term) -> bool:
    """Whether it may stand outside: it does not vary along what is added up, and still lines up there."""
    if not linear.is_a(ops.sum, ops.mean):
        return not factor.shape
    axis, missing = linear.params["axis"], linear.args[0].ndim - factor.ndim
    return all(i < missing or (linear.params["keepdims"] and factor.shape[i - missing] == 1) for i in axis)


def distributed(term: Term) -> Term:
    """(y / a + b) * a is y + b * a: a product, taken into its bracket or `where` with quotients."""
    product = as_product(term)
    for base, n in product.powers.items():
        if (
            n == 1
            and (_is_sum(base) or base.is_a(ops.where))
            and any(x.is_a(ops.divide) for x in parts(base))
        ):
            rest = product.times(product.only([base]), -1)
            if _is_sum(base):
                return spread(build([p.times(rest) for p in collect(base)]), term.shape)
            branches = [build([p.times(rest) for p in collect(x)]) for x in base.args[1:]]
            return spread(call(ops.where, base.args[0], *branches), term.shape)
    return term


# And back to a formula


def build(products: Sum) -> Term:
    if not products:
        return number(0)
    first, *others = sorted(products, key=lambda p: p.coefficient < 0)
    result = _product(first if others else _sign_absorbed(first))
    for p in others:
        sign = 1 if p.coefficient > 0 else -1
        result = arithmetic(ops.add if sign > 0 else ops.subtract, result, _product(p.scaled(sign)))
    return result


def _sign_absorbed(product: Product) -> Product:
    """-(t - o) * o is (o - t) * o. But 1 - a stays as it is known."""
    for base, n in product.powers.items() if product.coefficient < 0 else ():
        if n == 1 and _is_sum(base) and base.is_a(ops.subtract) and not is_number(base.args[0], 1):
            flipped = build(negated(collect(base)))
            if flipped not in product.powers:
                powers = {flipped if x is base else x: k for x, k in product.powers.items()}
                return Product(-product.coefficient, powers)
    return product


def _product(product: Product) -> Term:
    top, bottom = _written(max(product.coefficient, -product.coefficient))
    above = [_power(x, n) for x, n in _in_order(product.powers) if n > 0]
    below = [
        _power(x, -n)
        for x, n in sorted(product.powers.items(), key=lambda item: item[0].dtype.kind == "f")
        if n < 0
    ]
    if top != 1 or not above:
        above.insert(0, number(top if product.coefficient > 0 else -top))
    elif product.coefficient < 0:
        above[0] = arithmetic(ops.negative, above[0])
    if bottom != 1:
        below.insert(0, number(bottom))
    multiplied = partial(reduce, partial(arithmetic, ops.multiply))
    return arithmetic(ops.divide, multiplied(above), multiplied(below)) if below else multiplied(above)


def _written(value: Coefficient) -> tuple[float, float]:
    """A numerator and a denominator: 2 * x / 3 and 0.01 * x; 1 / 4.7 and 1 / sqrt(d) stay divisors."""
    if isinstance(value, Fraction):
        return value.numerator, value.denominator
    if 1e-6 < value < 1e6 and len(repr(value)) > 12:
        if len(repr(divisor := float(_neat(1 / value)))) <= 12:
            return 1, divisor
        if value < 1 and isinstance(square := _neat(value**-2), Fraction):
            return 1, math.sqrt(square)
    return value, 1


def _power(base: Term, n: int) -> Term:
    return base if n == 1 else arithmetic(ops.power, base, number(n))


def _in_order(powers: dict[Term, int]) -> list[tuple[Term, int]]:
    """The upstream gradient and then the local derivative; but an input is a coefficient, as in x * dz."""

    def is_input(x: Term) -> bool:
        return isinstance(x, Symbol) and x.definition is None and x.of is None

    if all(is_input(x) or (isinstance(x, Symbol) and x.of) for x in powers):
        return sorted(powers.items(), key=lambda item: (not is_input(item[0]), bool(item[0].shape)))

    def place(x: Term) -> int:
        return 0 if any(y.of for y in symbols_in(x)) else 2 if x.args and not is_arithmetic(x) else 1

    return sorted(powers.items(), key=lambda item: place(item[0]))
