"""The forward pass as a textbook writes it. These forms are for reading: `source()` keeps the stable ones."""

from __future__ import annotations

import math
from collections.abc import Container

from . import operations as ops
from .reverse import Reverse
from .symbolic import traced, without_guards
from .terms import Number, Symbol, Term, call, meaning, number


def forward_lines(reverse: Reverse) -> dict[Symbol, Term]:
    lines = {x: meaning(x) for x in reverse.forward.lines}
    if reverse.m and reverse.mean:
        scalings = {meaning(reverse.forward.terms[node]) for node in reverse.mean.scalings}
        lines = {x: with_m(term, reverse.m, scalings) for x, term in lines.items()}
    return {x: as_taught(term) for x, term in lines.items()}


def as_taught(term: Term) -> Term:
    """The log losses spelled out, and a minus sign moved before its sum."""
    term = term.with_args(map(as_taught, term.args))
    if term.is_a(ops.log_loss, ops.logit_loss) and term.length <= 16:
        a, y = term.args
        a = a if term.is_a(ops.log_loss) else call(ops.sigmoid, a)
        return without_guards(lambda args: traced(ops.log_loss.forward, args, {}), [a, y])
    if term.is_a(ops.class_loss):
        z, y = term.args
        terms = call(ops.multiply, y, call(ops.log, call(ops.softmax, z, **term.params)))
        return call(ops.negative, call(ops.sum, terms, **term.params, keepdims=False))
    if term.is_a(ops.sum, ops.mean) and term.args[0].is_a(ops.negative):
        return call(ops.negative, term.with_args(term.args[0].args))
    return term


def with_m(term: Term, m: Symbol, scalings: Container[Term]) -> Term:
    """-0.01 * sum(x) is -sum(x) / m, where m is 100 and this is one of the `scalings` that make the mean."""
    new = term.with_args(with_m(x, m, scalings) for x in term.args)
    if term not in scalings or not term.is_a(ops.multiply, ops.divide) or m.definition is None:
        return new
    x, by = new.args[::-1] if isinstance(new.args[0], Number) else new.args
    if isinstance(by, Number):
        divisor = by.value if term.is_a(ops.divide) else 1 / by.value
        for times in (1, 2):
            if math.isclose(abs(divisor), times * m.definition.known_value(), rel_tol=1e-15):
                top = x if divisor > 0 else call(ops.negative, x)
                return call(ops.divide, top, m if times == 1 else call(ops.multiply, number(2), m))
    return new
