"""Cancelling in elementwise algebra, with SymPy. Whatever is not arithmetic is a letter to it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import sympy

from . import operations as ops
from .arrange import ONE, Coefficient, Product, arrange, as_product, build, collect, is_arithmetic
from .terms import Number, Symbol, Term, number, spread

Expr = Any

# Past any of these, an expression stays as it stands.
MAX_LENGTH = 60  # names, numbers and operations
MAX_LETTERS = 7
MAX_TERMS = 150  # if it were multiplied out
MAX_DEGREE = 24


def cancel(term: Term) -> Term:
    """`term`, with each stretch of arithmetic replaced by a shorter one where there is one."""
    term = _inside(term)
    if not is_arithmetic(term):
        return term
    return _shortest(arrange(_termwise(term)))  # a part may cancel where the whole does not


def _termwise(term: Term) -> Term:
    return term.with_args(map(_termwise, term.args)) if term.is_a(ops.add, ops.subtract) else _shortest(term)


def _inside(term: Term) -> Term:
    step = _inside if is_arithmetic(term) else cancel
    return term.with_args(step(x) if x.dtype.kind == "f" else x for x in term.args)


def _shortest(term: Term) -> Term:
    if term.shortest is None and term.args:
        term.shortest = _searched(term)
    return term.shortest or term


def _searched(term: Term) -> Term:
    atoms = list(_atoms(term))
    if (
        not is_arithmetic(term)
        or len(atoms) < 2
        or term.length > MAX_LENGTH + sum(x.length for x in set(atoms))
    ):
        return term
    letters = Letters()
    expr = letters.expression(term)
    # Where A = 1 / (1 + exp(-Z)), the exponential can be written in terms of A.
    equations = tuple(
        (letters.letter(x), letters.expression(x.definition))
        for x in dict.fromkeys(atoms)
        if isinstance(x, Symbol) and not x.of and x.definition and _is_small_fraction(x.definition, atoms)
    )
    if len(letters.terms) > MAX_LETTERS or (len(set(atoms)) == len(atoms) and not equations):
        return term
    options = [spread(arrange(letters.term(form)), term.shape) for form in _forms(expr, equations)]
    options = [x for x in options if x.dtype.kind == "f" or not x.args]

    def cost(option: Term) -> float:
        """A common denominator, or brackets multiplied out, must save much to be worth it."""
        if term.is_a(ops.add, ops.subtract) and option.is_a(ops.divide):
            return option.length + 2
        return option.length * 2 if option.is_a(ops.add, ops.subtract) else option.length

    best = min(options, key=cost, default=term)
    return best if cost(best) < term.length else term


def _atoms(term: Term) -> Iterator[Term]:
    if is_arithmetic(term):
        for arg in term.args:
            yield from _atoms(arg)
    elif not isinstance(term, Number):
        yield term


def _is_small_fraction(definition: Term, atoms: list[Term]) -> bool:
    return (
        definition.length < 25 and is_arithmetic(definition) and any(x in atoms for x in _atoms(definition))
    )


class Letters:
    """Between terms and SymPy. Letters go by first appearance, so that every layer asks the same question."""

    def __init__(self) -> None:
        self.terms: dict[Expr, Term] = {}
        self._letters: dict[Term, Expr] = {}

    def letter(self, term: Term) -> Expr:
        if term not in self._letters:
            self._letters[term] = self._as_power(term) or sympy.Symbol(f"x{len(self.terms):03}")
            if self._letters[term].is_Symbol:
                self.terms.setdefault(self._letters[term], term)
        return self._letters[term]

    def _as_power(self, term: Term) -> Expr:
        """exp(-z) is 1 / exp(z)."""
        for letter, other in self.terms.items() if term.is_a(ops.exp) else ():
            if other.is_a(ops.exp) and (unit := as_product(other.args[0])).coefficient:
                ratio = as_product(term.args[0]).times(unit, -1)
                if not ratio.powers and ratio.coefficient in (-2, -1, 2):
                    return letter ** int(ratio.coefficient)
        return None

    def expression(self, term: Term) -> Expr:
        def factor(x: Term) -> Expr:
            return (
                self.expression(x) if x.is_a(ops.add, ops.subtract) and is_arithmetic(x) else self.letter(x)
            )

        def coefficient(x: Coefficient) -> Expr:
            """A decimal is a letter too, or 0.02 * w + g might become (w + 50 * g) / 50."""
            if isinstance(x, Fraction):
                return sympy.Rational(x.numerator, x.denominator)
            return self.letter(number(abs(x))) * (1 if x > 0 else -1)

        products = collect(term)
        factors = [
            [*(factor(x) ** n for x, n in p.powers.items()), coefficient(p.coefficient)] for p in products
        ]
        return sympy.Add(*itertools.starmap(sympy.Mul, factors))

    def term(self, expr: Expr) -> Term:
        return build([self._product(x) for x in sorted(sympy.Add.make_args(expr), key=_place)])

    def _product(self, expr: Expr) -> Product:
        product = ONE
        for factor in sorted(sympy.Mul.make_args(expr), key=_place):
            base, n = factor.as_base_exp()
            if factor.is_Rational:
                product = product.scaled(Fraction(factor.p, factor.q))
            elif base.is_Symbol:
                product = product.times(Product(Fraction(1), {self.terms[base]: 1}), int(n))
            else:
                sign = -1 if base.as_coeff_Add()[0] == -1 else 1  # 1 - a, not a - 1
                product = product.times(as_product(self.term(sign * base)).scaled(sign), int(n))
        return product


def _place(expr: Expr) -> tuple[Any, ...]:
    letters = sorted(x.name for x in expr.free_symbols)
    return bool(letters), len(letters) < 2, letters, len(expr.args)


@functools.lru_cache(1024)
def _forms(expr: Expr, equations: tuple[tuple[Expr, Expr], ...]) -> list[Expr]:
    """Other ways to write `expr`. None divides by anything that `expr` does not: that might be 0."""
    if not _is_bounded(expr):
        return []
    solutions = [known for equation in equations for known in _solutions(*equation)]
    variants = [expr, *(sympy.cancel(expr).subs(*known) for known in solutions)]
    factored = [sympy.factor(x) for x in variants if _is_bounded(x)]
    allowed = _divisors(expr)
    factored = [x for x in factored if _is_bounded(x) and _divisors(x) <= allowed]
    return [*map(_squares_restored, factored), *(sympy.expand(x) for x in factored if not _divisors(x))]


def _solutions(name: Expr, definition: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each letter, or its square, in which `name = definition` is linear, and what it then equals."""
    if not _is_bounded(definition):
        return
    top, bottom = sympy.fraction(sympy.cancel(definition))
    for letter in sorted(definition.free_symbols, key=str):
        match sympy.Poly(top - name * bottom, letter).all_coeffs():
            case [a, b]:
                yield letter, -b / a
            case [a, 0, b]:
                yield letter, sympy.sqrt(-b / a)  # it is of use only if no root is left


def _divisors(expr: Expr) -> set[Expr]:
    bases = [sympy.numer(sympy.together(x.base)) for x in expr.atoms(sympy.Pow) if x.exp < 0]
    return {factor for base in bases for factor, _ in sympy.factor_list(base)[1]}


def _squares_restored(expr: Expr) -> Expr:
    """(1 - a) * (1 + a) is 1 - a**2."""
    factors = list(sympy.Mul.make_args(expr))
    for a, b in itertools.combinations([x for x in factors if x.is_Add], 2):
        if len((merged := sympy.expand(a * b)).args) == 2:
            rest = [x for x in factors if x not in (a, b)]
            return _squares_restored(sympy.Mul(*rest, merged, evaluate=False))
    return expr


def _is_bounded(expr: Expr) -> bool:
    if expr.has(sympy.zoo, sympy.nan) or not all(x.exp.is_Integer for x in expr.atoms(sympy.Pow)):
        return False
    top, bottom, degree = _growth(expr)
    short = all(max(abs(x.p), x.q) < 10**20 for x in expr.atoms(sympy.Rational))
    return short and top + bottom <= MAX_TERMS and degree <= MAX_DEGREE


def _growth(expr: Expr) -> tuple[int, int, int]:
    """At most how many terms its numerator and its denominator have when multiplied out, and its degree."""
    if expr.is_Pow:
        top, bottom, degree = _growth(expr.base)
        n = abs(int(expr.exp))
        top, bottom = top ** min(n, MAX_TERMS), bottom ** min(n, MAX_TERMS)
        return (top, bottom, degree * n) if expr.exp > 0 else (bottom, top, degree * n)
    top, bottom, degree = int(not expr.is_Add), 1, int(expr.is_Symbol)
    for a, b, n in map(_growth, expr.args):
        top, degree = (top * b + a * bottom, max(degree, n)) if expr.is_Add else (top * a, degree + n)
        bottom *= b
    return top, bottom, degree
