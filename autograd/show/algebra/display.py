"""The forward pass as a textbook writes it. These forms are for reading: `source()` keeps the stable ones."""

from __future__ import annotations

import math

from ...ops import OPS
from .symbolic import traced, without_guards
from .terms import Number, Symbol, Term, call, number


def as_taught(term: Term) -> Term:
    """The log losses spelled out, and a minus sign moved before its sum."""
    term = term.with_args(map(as_taught, term.args))
    if term.is_a("log_loss", "logit_loss") and term.size <= 16:
        a, y = term.args
        a = a if term.is_a("log_loss") else call("sigmoid", a)
        return without_guards(lambda args: traced(OPS["log_loss"].forward, args, {}), [a, y])
    if term.is_a("class_loss"):
        z, y = term.args
        terms = call("multiply", y, call("log", call("softmax", z, **term.params)))
        return call("negative", call("sum", terms, **term.params, keepdims=False))
    if term.is_a("sum", "mean") and term.args[0].is_a("negative"):
        return call("negative", term.with_args(term.args[0].args))
    return term


def with_m(term: Term, m: Symbol) -> Term:
    """-0.01 * sum(x) is -sum(x) / m, where m is 100."""
    assert isinstance(m.definition, Number)
    if math.prod(term.shape) != 1 or not term.is_elementwise and not term.is_a("reshape"):
        return term
    term = term.with_args(with_m(x, m) for x in term.args)
    for x, by in (term.args, term.args[::-1]) if term.is_a("multiply", "divide") else ():
        if isinstance(by, Number) and by.value and x.args and (term.is_a("multiply") or by is term.args[1]):
            divisor = by.value if term.is_a("divide") else 1 / by.value
            for times in (1, 2):
                if math.isclose(abs(divisor), times * m.definition.value, rel_tol=1e-15):
                    top = x if divisor > 0 else call("negative", x)
                    return call("divide", top, m if times == 1 else call("multiply", number(2), m))
    return term
