"""The lines of the backward pass: each simplified, with earlier ones written in where that helps."""

from __future__ import annotations

import math
from dataclasses import dataclass

from . import operations as ops
from .arrange import arrange, as_product, build, collect, distributed
from .forward import Forward, sources_of
from .rewrites.picks import unpicked
from .simplify import Simplifier
from .terms import (
    Number,
    Size,
    Symbol,
    Term,
    arithmetic,
    bare,
    meaning,
    parts,
    replaced,
    spread,
    symbols_in,
)

MAX_LINE_LENGTH = 120  # names, numbers and operations in a gradient, past which a part gets a line of its own
MAX_INLINED_LENGTH = 50  # and in one that may be written into the next


@dataclass
class Gradient:
    """One line of the backward pass, and how it came about."""

    symbol: Symbol
    upstream: list[Symbol]  # the named Tensors that it came through
    stages: list[Term]  # from the rules' own words to the result
    folded: bool = False  # whether the lines that use it have it written in


class Lines:
    """With `fold`, an activation's gradient is written into its layer's."""

    def __init__(self, forward: Forward, fold: bool) -> None:
        self.forward, self._fold, self._names = forward, fold, forward.names.fork()
        self.simplify = Simplifier(forward)
        self.gradients: dict[Symbol, Gradient] = {}
        self.gradient_of: dict[Symbol, Symbol] = {}
        self._depths: dict[Symbol, float] = {}
        for line in forward.lines:
            self._depths[line] = self._depth(line)

    def needed(self) -> list[Symbol]:
        """The lines to print: all but those that are written into the others."""
        used: set[Symbol] = set()
        for x, gradient in reversed(self.gradients.items()):
            if x in used or (x.of and not gradient.folded):
                used.update([x, *symbols_in(gradient.stages[-1])])
        return [x for x in self.gradients if x in used]

    def seed(self, result: Symbol, is_whole: bool) -> Symbol:
        """The gradient that reaches a result from outside. It is not its whole one if later steps use it."""
        if is_whole:
            return self._gradient_symbol(result)
        return Symbol(self._names.first_free(f"d{result.name}_out"), result, of=result)

    def cut(self, term: Term) -> Term:
        """`term`, or a name for it if it is too long."""
        if term.length <= MAX_LINE_LENGTH:
            return term
        part = Symbol(self._names.numbered("g"), term, arrange(term))
        self.gradients[part] = Gradient(part, [], [arrange(term)])
        return part

    def _gradient_symbol(self, of: Symbol) -> Symbol:
        name = self._names.first_free(f"d{of.name}", f"grad_{of.name}")
        self.gradient_of[of] = Symbol(name, of, of=of)
        return self.gradient_of[of]

    def add(self, of: Symbol, g: Term, upstream: list[Symbol]) -> Term:
        """Simplify `g`, with earlier gradients written in where that helps, and give it its line."""
        written, best = g, self.simplify(g)
        used = [x for x in symbols_in(g) if x in self.gradients and x.definition]
        if folds := [x for x in used if self.gradients[x].folded or _is_constant(x)]:
            attempt = _written_in(g, folds)
            room = best.length + sum(x.definition.length for x in folds if x.definition)
            if (simplified := self.simplify(attempt)).length <= room:
                written, best = attempt, simplified
        written, best = self._cancelled(g, written, best)
        symbol = self._gradient_symbol(of)
        symbol.definition = best
        is_activation = 0 < self._depths.get(of, 0) <= 3 and best.length <= MAX_INLINED_LENGTH
        is_used_once = best.length <= MAX_INLINED_LENGTH and len(sources_of(meaning(of))) == 1
        is_trivial = _is_constant(symbol) or (self._fold and (is_used_once or not best.args))
        is_filler = self.forward.is_temporary(of) and is_trivial
        folded = is_filler or (self._fold and is_activation)
        self.gradients[symbol] = Gradient(symbol, upstream, [g, written, best], folded)
        return symbol

    def _cancelled(self, g: Term, written: Term, best: Term) -> tuple[Term, Term]:
        """A quotient further up may cancel, as the log loss's does against the sigmoid's slope."""
        for _ in range(3):
            g = _written_in(g, [x for x in symbols_in(g) if self._is_short(x)])
            if g.length > MAX_LINE_LENGTH or not self._divides(g):
                continue
            options = [self.simplify(g), self.simplify(unpicked(g))]
            options += [self.simplify(distributed(x)) for x in options]
            options += [self.simplify(self._quotients_apart(x)) for x in options[:2]]
            # To be rid of a divisor, which may round to 0, is worth a longer line.
            if cancelled := [x for x in options if not self._divides(x) and x.length <= 3 * g.length // 2]:
                written, best = g, min(cancelled, key=lambda x: x.length)
                if not any(
                    self._is_short(x) and self._divides(_written_in(x, [x])) for x in symbols_in(best)
                ):
                    break
            elif options[0].length <= 0.75 * best.length:
                written, best = g, options[0]
        return written, best

    def _quotients_apart(self, term: Term) -> Term:
        """(y / a + b) * a is y + b * a: at any level, quotients cancel apart from what is added to them."""
        term = arrange(term.with_args(map(self._quotients_apart, term.args)))
        if not term.is_a(ops.multiply, ops.divide, ops.negative):
            return term
        product = as_product(term)
        for base, n in product.powers.items():
            if n == 1 and (halves := self._halves(base)):
                rest = product.times(product.only([base]), -1)
                quotients, others = (build([rest.times(as_product(x))]) for x in halves)
                quotients = self.simplify(distributed(self.simplify(quotients)))
                return spread(arithmetic(ops.add, quotients, others), term.shape)
        return term

    def _halves(self, term: Term) -> tuple[Term, Term] | None:
        """The terms of a sum that have a divisor, and the others, if there are both."""
        products = collect(term) if term.is_a(ops.add, ops.subtract) else []
        quotients = [p for p in products if self._divides(build([p]))]
        others = [p for p in products if p not in quotients]
        return (build(quotients), build(others)) if quotients and others else None

    def _is_short(self, x: Symbol) -> bool:
        if x not in self.gradients or x.definition is None or x.definition.length > MAX_INLINED_LENGTH:
            return False
        has_product = any(part.is_a(ops.matmul) for part in parts(x.definition))
        return not has_product or self._halves(x.definition) is not None

    def _divides(self, term: Term) -> bool:
        divisors = [part.args[1] for part in parts(term) if part.is_a(ops.divide)]
        return any(not isinstance(x, Size) for x in symbols_in(*divisors))

    def _depth(self, line: Symbol) -> float:
        """0 for a layer, 1 for an activation of one, 2 for dropout after that; infinite for anything else."""
        assert line.definition is not None
        sources = sources_of(line.definition)
        if len(sources) > 1 or any(part.is_a(ops.matmul) for part in parts(line.definition)):
            return 0
        if sources and sources[0].shape == line.shape:
            return self._depths.get(sources[0], math.inf) + 1
        return math.inf


def _is_constant(x: Symbol) -> bool:
    return x.definition is not None and isinstance(bare(x.definition), Number)


def _written_in(term: Term, symbols: list[Symbol]) -> Term:
    return replaced(term, {x: x.definition for x in symbols})
