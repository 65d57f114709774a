"""Simplifying a gradient with what is known of the forward pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..program.rewriting import Rewrites
from . import operations as ops
from .arrange import (
    ONE,
    Product,
    arrange,
    as_product,
    build,
    collect,
    exact,
    is_arithmetic,
    negated,
    opened,
    same_throughout,
)
from .cancel import cancel
from .forward import Forward, recorded_value
from .rewrites.matrices import chain, flipped, product
from .terms import Size, Symbol, Term, call, is_number, make, meaning, number, parts, spread, symbols_in

MAX_GATHERED = 12  # terms of a sum among which a common matrix factor is sought
MIN_SAVED = 4  # names, numbers and operations that a bracket round only some terms must save

ALGEBRA: Rewrites[Term] = Rewrites()  # its rules get the Simplifier too


class Simplifier:
    def __init__(self, forward: Forward) -> None:
        self._done: dict[Term, Term] = {}
        self._pending: set[Term] = set()  # whose replacements are being rewritten
        self._named: dict[Term, Term] = {}
        self.quotients: dict[Term, list[tuple[Symbol, Product]]] = {}  # named quotients, by each factor
        for line in forward.lines:
            self._learn(line)
        steps = parts(*(line.definition or line for line in forward.lines))
        self.brackets = {arrange(x) for x in steps if x.is_a(ops.subtract) and x.dtype.kind == "f"}
        self.has_softmax = any(x.is_a(ops.softmax, ops.log_softmax, ops.logsumexp) for x in steps) or any(
            x.is_a(ops.sum) and meaning(x.args[0]).is_a(ops.exp) for x in steps
        )
        self.distributions: dict[Symbol, tuple[int, ...]] = {}  # inputs taken to add up to 1 along these axes
        self.shape: tuple[int, ...] = ()  # of the gradient that is being simplified

    def _learn(self, line: Symbol) -> None:
        definition = meaning(line)
        for form in (definition, arrange(definition)) if line.dtype.kind == "f" else (definition,):
            if form.args:
                self._named.setdefault(form, line)
        for x in parts(
            definition
        ):  # the rule of `var` keeps the axes of a mean that the user's code does not
            if x.is_a(ops.mean) and not x.params["keepdims"] and x.shape:
                kept = make(x.op, x.args, x.params | {"keepdims": True})
                self._named.setdefault(kept, call(ops.reshape, self._named.get(x, x), shape=kept.shape))
        factors = as_product(arrange(definition)) if line.dtype.kind == "f" else ONE
        if abs(factors.coefficient) == 1 and min(factors.powers.values(), default=0) < 0:
            for x in factors.powers:
                self.quotients.setdefault(x, []).append((line, factors))

    def __call__(self, term: Term) -> Term:
        if term not in self._done:
            self.shape = term.shape
            self._done[term] = self._simplified(term)
        return self._done[term]

    def _simplified(self, term: Term) -> Term:
        for _ in range(1 + self.has_softmax):  # cancelling may uncover a sum of probabilities
            term = arrange(self._rewritten(arrange(self._with_names(arrange(term)))))
            term = arrange(cancel(self._with_names(term)))
        return self._with_names(term)

    def _with_names(self, term: Term) -> Term:
        """Use the names of the forward pass: sigmoid(Z) is A."""
        if term not in self._named:
            term = term.with_args(map(self._with_names, term.args))
        return self._named.get(term, term)

    def _rewritten(self, term: Term, in_sum: bool = False) -> Term:
        is_sum = term.is_a(ops.add, ops.subtract)
        term = term.with_args(self._rewritten(x, is_sum) for x in term.args)
        if term.dtype.kind == "f" and not (is_sum and in_sum) and (new := ALGEBRA.apply(term, self)):
            new = self._with_names(spread(arrange(new), term.shape))
            if term not in self._pending:  # or two rules, or a rule and a name, undo each other
                self._pending.add(term)
                new = self._rewritten(new)
                self._pending.remove(term)
                return new
        return term

    def adds_up_to_one(self, x: Term, axis: tuple[int, ...]) -> bool:
        if (quotient := meaning(x)).is_a(ops.softmax):
            return bool(quotient.params["axis"] == axis)
        if quotient.is_a(ops.divide) and (total := meaning(quotient.args[1])).is_a(ops.sum):
            lines_up = total.params["keepdims"] or not total.shape
            return bool(lines_up and total.args[0] is quotient.args[0] and total.params["axis"] == axis)
        if x.is_a(ops.transpose) and x.ndim == 2:
            return self.adds_up_to_one(x.args[0], tuple(sorted(1 - i for i in axis)))
        if x.op is ops.eye:
            return len(axis) == 1
        if x.op is ops.one_hot:
            return axis == (x.ndim - 1,)
        if not isinstance(x, Symbol) or x.node is None or x.node.requires_grad:
            return False
        if (value := recorded_value(x)) is None:
            return False
        rounding = 8 * np.finfo(value.dtype).eps if value.dtype.kind == "f" else 0
        found = bool(np.all(abs(value.sum(axis) - 1.0) <= rounding))
        if found:
            self.distributions[x] = axis
        return found


@ALGEBRA.on(ops.where)
def scaled_mask(known: Simplifier, term: Term) -> Term | None:
    condition, a, b = term.args
    if condition.dtype == bool and exact(a) is not None and is_number(b, 0):
        return call(ops.multiply, number(float(a.value)), condition)
    return None


@ALGEBRA.on(ops.exp)
def probabilities(known: Simplifier, term: Term) -> Term | None:
    x = meaning(term.args[0])
    return call(ops.softmax, *x.args, **x.params) if x.is_a(ops.log_softmax) else None


@ALGEBRA.on(ops.sum)
def total_probability(known: Simplifier, term: Term) -> Term | None:
    """Probabilities and one-hot labels add up to 1, and so their difference to 0."""
    if not known.has_softmax:
        return None
    products = collect(term.args[0])
    for x in (build([p.only(p.powers)]) for p in products):
        if x.shape != term.args[0].shape or not known.adds_up_to_one(x, term.params["axis"]):
            return None
    return number(float(sum(p.coefficient for p in products)))


@ALGEBRA.on(ops.sum, ops.mean)
def centred_sum(known: Simplifier, term: Term) -> Term | None:
    """Deviations from a mean add up to 0."""
    whole, axis = term.args[0], term.params["axis"]
    if _is_centred(as_product(whole), whole, axis):
        return number(0.0)
    products = collect(whole)
    rest = [p for p in products if not _is_centred(p, whole, axis)]
    return term.with_args([spread(build(rest), whole.shape)]) if rest and rest != products else None


def _is_centred(factors: Product, whole: Term, axis: tuple[int, ...], depth: int = 3) -> bool:
    def varies(x: Term) -> bool:
        return any(((1,) * (whole.ndim - x.ndim) + x.shape)[i] != 1 for i in axis)

    varying = [(x, n) for x, n in factors.powers.items() if varies(x)]
    if len(varying) != 1 or varying[0][1] != 1 or varying[0][0].shape != whole.shape:
        return False
    x = meaning(varying[0][0])
    if not x.is_a(ops.subtract):
        return bool(depth) and x is not varying[0][0] and _is_centred(as_product(x), whole, axis, depth - 1)
    for a, b in (x.args, x.args[::-1]):
        mean = _as_mean(as_product(meaning(b.args[0] if b.is_a(ops.reshape) else b)))
        if mean and mean.args == (a,) and mean.params["axis"] == axis:
            return _lines_up(b, a, axis)
    return False


def _lines_up(reduced: Term, x: Term, axis: tuple[int, ...]) -> bool:
    kept = tuple(1 if i in axis else n for i, n in enumerate(x.shape))
    return (1,) * (x.ndim - reduced.ndim) + reduced.shape == kept


def _as_mean(factors: Product) -> Term | None:
    x = build([next(_with_means(factors), factors)])
    return x if x.is_a(ops.mean) else None


def _with_means(factors: Product, shape: tuple[int, ...] | None = None) -> Iterator[Product]:
    """The product, with a sum of this shape and the count that divides it as one mean."""
    for x, size in itertools.permutations(factors.powers, 2):
        if x.is_a(ops.sum) and isinstance(size, Size) and factors.powers[x] == 1 and factors.powers[size] < 0:
            whole = x.args[0].shape
            if size.value == math.prod(whole[i] for i in x.params["axis"]) and shape in (None, whole):
                yield factors.times(
                    Product(ONE.coefficient, {x: -1, size: 1, make(ops.mean, x.args, x.params, x): 1})
                )


@ALGEBRA.on(ops.multiply, ops.divide)
def sum_as_mean(known: Simplifier, term: Term) -> Term | None:
    """Only where it is spread over its entries again: a bias's gradient stays `sum(dZ) / m`."""
    found = next(_with_means(as_product(term), known.shape), None)
    return found and build([found])


@ALGEBRA.on(ops.multiply, ops.divide)
def named_quotient(known: Simplifier, term: Term) -> Term | None:
    """Where xhat is c / s, a * c / s**2 is a * xhat / s."""
    factors = as_product(term)
    options = [
        new
        for x in factors.powers
        for line, part in known.quotients.get(x, ())
        if (new := _with_name(factors, line, part))
    ]
    for x, n in factors.powers.items():  # and mean(a * c) / s is mean(a * xhat)
        inside = as_product(x.args[0]) if x.is_a(ops.sum, ops.mean) and n == 1 else ONE
        for line, part in (found for y in inside.powers for found in known.quotients.get(y, ())):
            moved = part.only(y for y in part.powers if same_throughout(y, x))
            if _times_in(factors, moved) and (new := _with_name(inside.times(moved), line, part)):
                total = x.with_args([spread(build(opened(new)), x.args[0].shape)])
                options.append(factors.times(moved, -1).times(Product(ONE.coefficient, {x: -1, total: 1})))
    best = min((build(opened(x)) for x in options), key=lambda x: x.length, default=term)
    return best if best.length < term.length else None


def _times_in(factors: Product, part: Product) -> int:
    return max(0, min((factors.powers.get(x, 0) // n for x, n in part.powers.items()), default=0))


def _with_name(factors: Product, line: Symbol, part: Product) -> Product | None:
    for x in part.powers:  # a bracket may have taken a sign in
        if x.is_a(ops.subtract) and (n := factors.powers.get(opposite := build(negated(collect(x))))):
            factors = factors.times(Product(-ONE.coefficient, {x: 1, opposite: -1}), n)
    n = _times_in(factors, part)
    return factors.times(part, -n).times(Product(ONE.coefficient, {line: n})) if n else None


@ALGEBRA.on(ops.add, ops.subtract)
def common_factor(known: Simplifier, term: Term) -> Term | None:
    """What all terms share stands before a bracket, and so does a long factor that some share."""
    products = collect(term) if is_arithmetic(term) else []
    options = []
    for base in dict.fromkeys(x for p in products[:MAX_GATHERED] for x in p.powers):
        group, rest = ([p for p in products if (base in p.powers) == side] for side in (True, False))
        powers = {x: sorted((p.powers.get(x, 0) for p in group), key=abs) for x in group[0].powers}
        common = Product(ONE.coefficient, {x: n[0] for x, n in powers.items() if min(n) * max(n) > 0})
        # A penalty stays apart from the terms that came down the network.
        if (
            len(group) > 1
            and (base.args or not rest)
            and len({any(x.of for x in symbols_in(*p.powers)) for p in group}) == 1
        ):
            bracket = build([q for p in group for q in opened(p.times(common, -1))])
            new = arrange(build([as_product(bracket).times(common), *rest]))
            options += [new] * (new.length < term.length - (MIN_SAVED if rest else 0))
    return min(options, key=lambda x: x.length, default=None)


@ALGEBRA.on(ops.add, ops.subtract)
def common_matrix(known: Simplifier, term: Term) -> Term | None:
    """A @ X + B @ X is (A + B) @ X, on either side, and likewise for outer products."""
    products = collect(term) if is_arithmetic(term) else []
    for p, q in itertools.combinations(products if len(products) <= MAX_GATHERED else [], 2):
        for x in _gathered(p, q):
            new = build([*collect(x), *[r for r in products if r is not p and r is not q]])
            if arrange(new).length < term.length:
                return new
    return None


def _gathered(p: Product, q: Product) -> Iterator[Term]:
    arrays = [[x for x, n in r.powers.items() if x.shape for _ in range(2 - (n == 1))] for r in (p, q)]
    if any(len(found) != 1 for found in arrays) or arrays[0][0].shape != arrays[1][0].shape:
        return
    [x], [y] = arrays

    def added(a: Term, b: Term) -> Term:
        scaled = [r.times(r.only([z]), -1).times(as_product(c)) for r, z, c in ((p, x, a), (q, y, b))]
        return spread(build(scaled[::-1] if a.is_a(ops.transpose) else scaled), a.shape)

    if x.is_a(ops.outer) and y.is_a(ops.outer):
        (a, b), (c, d) = x.args, y.args
        if a is c or b is d:
            yield call(ops.outer, a, added(b, d)) if a is c else call(ops.outer, added(a, c), b)
    left, right = chain(x), chain(y)
    room = min(len(left), len(right)) - 1
    head = len(list(itertools.takewhile(lambda i: left[i] is right[i], range(room))))
    tail = len(list(itertools.takewhile(lambda i: left[~i] is right[~i], range(room - head))))
    if head or tail:
        middle = added(product(left[head : len(left) - tail]), product(right[head : len(right) - tail]))
        yield product([*left[:head], middle, *left[len(left) - tail :]])


@ALGEBRA.on(ops.multiply, ops.divide)
def sign_and_size(known: Simplifier, term: Term) -> Term | None:
    """sign(x) / abs(x) is 1 / x."""
    factors = as_product(term)
    for sign, size in itertools.permutations(factors.powers, 2):
        alike = sign.is_a(ops.sign) and meaning(size).is_a(ops.absolute) and sign.args == meaning(size).args
        if alike and factors.powers[sign] == 1 and factors.powers[size] < 0:
            rest = factors.times(Product(ONE.coefficient, {sign: -1, size: 1}))
            return build(opened(rest.times(as_product(sign.args[0]), -1)))
    return None


@ALGEBRA.on(ops.matmul, ops.outer, ops.solve)
def bracket_as_written(known: Simplifier, term: Term) -> Term | None:
    """Where the forward pass has a - x, A @ (x - a) is -A @ (a - x)."""
    for i, x in enumerate(term.args):
        is_foreign = x.is_a(ops.subtract) and x not in known.brackets and (i or not term.is_a(ops.solve))
        if (
            is_foreign
            and (opposite := build(negated(collect(x)))) in known.brackets
            and opposite.shape == x.shape
        ):
            return call(ops.negative, term.with_args([*term.args[:i], opposite, *term.args[i + 1 :]]))
    return None


@ALGEBRA.on(ops.getitem)
def picked_first(known: Simplifier, term: Term) -> Term | None:
    """(stack([a, b])**2)[0] is a**2."""

    def picked(x: Term) -> Term:
        if x.is_elementwise and all(arg.shape in ((), x.shape) for arg in x.args):
            return x.with_args(picked(arg) if arg.shape else arg for arg in x.args)
        return term.with_args([x, *term.args[1:]])

    new = arrange(picked(term.args[0]))
    return new if new.length < term.length else None


@ALGEBRA.on(ops.matmul)
def inverse_of_product(known: Simplifier, term: Term) -> Term | None:
    """inv(A @ B) is inv(B) @ inv(A), if both are square and one of these then cancels."""
    factors = chain(term)
    for i, factor in enumerate(factors):
        x = factor.args[0] if factor.is_a(ops.transpose) else factor
        if x.is_a(ops.inv) and all(y.shape == x.shape for y in chain(meaning(x.args[0]))):
            inverses = [call(ops.inv, y) for y in chain(meaning(x.args[0]))[::-1]]
            inverses = inverses if x is factor else [flipped(y) for y in inverses[::-1]]
            new = arrange(product([*factors[:i], *inverses, *factors[i + 1 :]]))
            if len(chain(new)) < len(factors) and new.length < term.length:
                return new
    return None
