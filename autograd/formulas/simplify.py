"""Simplifying a gradient with what is known of the forward pass."""

from __future__ import annotations

import numpy as np

from . import operations as ops
from .arrange import ONE, arrange, build, collect, exact
from .cancel import cancel
from .forward import Forward, recorded_value
from .terms import Symbol, Term, call, is_number, meaning, number, parts, spread


class Simplifier:
    def __init__(self, forward: Forward) -> None:
        self._done: dict[Term, Term] = {}
        self._named: dict[Term, Symbol] = {}
        for line in forward.lines:
            if line.definition and line.definition.args:
                self._named.setdefault(line.definition, line)
                if line.dtype.kind == "f" and (arranged := arrange(line.definition)).args:
                    self._named.setdefault(arranged, line)
        steps = parts(*(line.definition or line for line in forward.lines))
        self._has_softmax = any(x.is_a(ops.softmax, ops.log_softmax, ops.logsumexp) for x in steps) or any(
            x.is_a(ops.sum) and meaning(x.args[0]).is_a(ops.exp) for x in steps
        )
        self.distributions: dict[Symbol, tuple[int, ...]] = {}  # inputs taken to add up to 1 along these axes

    def __call__(self, term: Term) -> Term:
        if term not in self._done:
            self._done[term] = self._simplified(term)
        return self._done[term]

    def _simplified(self, term: Term) -> Term:
        for _ in range(1 + self._has_softmax):  # cancelling may uncover a sum of probabilities
            term = arrange(self._rewritten(arrange(term)))
            term = arrange(cancel(self._with_names(term)))
        return self._with_names(term)

    def _with_names(self, term: Term) -> Term:
        """Use the names of the forward pass: sigmoid(Z) is A."""
        if term not in self._named:
            term = term.with_args(map(self._with_names, term.args))
        return self._named.get(term, term)

    def _rewritten(self, term: Term) -> Term:
        term = term.with_args(map(self._rewritten, term.args))
        if term.is_a(ops.where) and term.args[0].dtype == bool:
            condition, a, b = term.args
            if exact(a) is not None and is_number(b, 0):
                return spread(call(ops.multiply, number(float(a.known_value())), condition), term.shape)
        if term.is_a(ops.exp) and (x := meaning(term.args[0])).is_a(ops.log_softmax):
            return call(ops.softmax, *x.args, **x.params)
        if term.is_a(ops.sum) and self._has_softmax:
            return self._totals_found(arrange(term))
        return term

    def _totals_found(self, term: Term) -> Term:
        """Probabilities and one-hot labels add up to 1, and so their difference to 0."""
        if term.is_elementwise:
            return term.with_args(map(self._totals_found, term.args))
        if not term.is_a(ops.sum):
            return term
        products = collect(term.args[0])
        for product in products:
            x = build([product.only(product.powers)])
            if x.shape != term.args[0].shape or not self._adds_up_to_one(x, term.params["axis"]):
                return term
        return spread(build([ONE.scaled(sum(p.coefficient for p in products))]), term.shape)

    def _adds_up_to_one(self, x: Term, axis: tuple[int, ...]) -> bool:
        if (quotient := meaning(x)).is_a(ops.softmax):
            return bool(quotient.params["axis"] == axis)
        if quotient.is_a(ops.divide) and (total := meaning(quotient.args[1])).is_a(ops.sum):
            lines_up = total.params["keepdims"] or not total.shape
            return bool(lines_up and total.args[0] is quotient.args[0] and total.params["axis"] == axis)
        if x.is_a(ops.transpose) and x.ndim == 2:
            return self._adds_up_to_one(x.args[0], tuple(sorted(1 - i for i in axis)))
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
