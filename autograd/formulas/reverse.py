"""The backward pass as formulas: the engine's rules, applied from each named Tensor to the next."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..graph import Node
from ..ops import Op
from . import operations as ops
from .arrange import arrange, as_product, build, collect, distributed
from .forward import Forward, sources_of
from .masks import Masks
from .mean import find_mean
from .rewrites import rewrite, unpicked
from .simplify import Simplifier
from .symbolic import Symbolic, fitted, plain_share, shares, term_of, traced
from .terms import (
    Form,
    Number,
    Symbol,
    Term,
    arithmetic,
    bare,
    make,
    meaning,
    number,
    parts,
    replaced,
    spread,
    substitute,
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


class Reverse:
    """With `fold`, an activation's gradient is written into its layer's. `guards` keeps the parts of the
    rules that only matter at singular points, such as the gradient of a norm at 0: code needs them."""

    def __init__(self, forward: Forward, fold: bool, guards: bool) -> None:
        self.forward, self.graph, self._fold = forward, forward.graph, fold
        self._guards, self._names = guards, forward.names.fork()
        self.singular: dict[Op, None] = {}  # the operations whose guards were left out
        self.simplify = Simplifier(forward)
        self.gradients: dict[Symbol, Gradient] = {}
        self.gradient_of: dict[Symbol, Symbol] = {}
        self.seed: Symbol | None = None  # the upstream gradient of a result that is not one number
        self.mean = find_mean(self.graph)
        self.m: Symbol | None = None
        if self.mean:
            name = self._names.first_free("m", "n", "N")
            self.m = Symbol(name, Form((), np.dtype(int)), number(self.mean.m))
        self._shares: dict[Node, list[tuple[Node, Term]]] = {}  # each with the step that it came from
        self._upstream: dict[Node, dict[Symbol, None]] = {}
        self._masks = Masks()
        self._written: dict[Node, Node] = {}  # the graph as written, which the masks travel on
        self._depths: dict[Symbol, float] = {}
        for node in self.graph.nodes:
            op, _, params = node.as_written()
            inputs = tuple(self._written[x] for x in self.graph.inputs[node])
            self._written[node] = Node(node.value, node.requires_grad, op, inputs, params)
        for line in forward.lines:
            self._depths[line] = self._depth(line)
        self._reached: dict[Node, Term | None] = dict.fromkeys(self._written.values())
        self._sweep()

    def per_example(self, node: Node | None) -> bool:
        return self.mean is not None and node in self.mean.examples

    def _sweep(self) -> None:
        root, result = self.graph.root, self.forward.result
        g = spread(number(1.0), root.shape)
        if math.prod(root.shape) != 1:
            g = self.seed = self._gradient_symbol(result)
        self._shares[root] = [(root, g)]
        complete: list[Node] = []  # leaves that wait for the end of their layer
        for node in reversed(self.graph.nodes):
            if node.op and node in self._shares:
                if node is not root:
                    if self._name_of(node):
                        self._finish(complete)
                    g = self._gradient(node)
                self._pass_on(node, g)
            leaves = [x for x in dict.fromkeys(self.graph.inputs[node]) if not x.op and x in self._shares]
            complete += reversed([x for x in leaves if self.forward.uses[x][0] is node])
        self._finish(complete)

    def _finish(self, leaves: list[Node]) -> None:
        while leaves:
            self._gradient(leaves.pop())

    def _name_of(self, node: Node) -> Symbol | None:
        term = self.forward.terms[node]
        return term if isinstance(term, Symbol) and term.node is node else None

    def _pass_on(self, node: Node, g: Term) -> None:
        written, inputs = self._written[node], self.graph.inputs[node]
        assert written.op is not None
        saved = [self.forward.terms[x] for x in (node, *inputs)]
        wanted = [i for i, x in enumerate(inputs) if x.requires_grad]
        found = dict(zip(wanted, self._rules(written, wanted, g, saved)))
        if self._masks or written.op is ops.where:
            masked = {i: Symbolic(share) for i, share in found.items()}
            self._masks.carry(written, tuple(map(Symbolic, saved)), masked, self._reached)
            for source in written.inputs:
                if isinstance(mask := self._masks.get(source), Symbolic):  # lest it grow with every step
                    self._masks[source] = Symbolic(self._cut(rewrite(mask.astype(bool).term)))
            # A mask keeps out 0 * inf, so a rule that only passes `g` on, or scales it, needs none.
            found = {i: x if _only_scales(x, g) else term_of(masked[i]) for i, x in found.items()}
        name = self._name_of(node)
        for i, share in found.items():
            self._shares.setdefault(inputs[i], []).append((node, fitted(share, saved[i + 1])))
            self._upstream.setdefault(inputs[i], {}).update({name: None} if name else self._upstream[node])
            self._reached[written.inputs[i]] = share

    def _rules(self, node: Node, wanted: list[int], g: Term, saved: list[Term]) -> list[Term]:
        assert node.op is not None
        found = shares(node.op, wanted, g, saved, node.params)
        if self._guards:
            cancels = node.op is ops.log_loss and meaning(saved[1]).is_a(ops.sigmoid)
            return found if cancels else [substitute(x, _guarded_ratio) for x in found]
        if node.op in (ops.maximum, ops.minimum) and _has_ties(node):
            return found
        if node.op.kind == "elementwise" and any(x.dtype == bool and x.args for x in parts(*found)):
            plain = [plain_share(node.op, i, g, saved, node.params) for i in wanted]
            if plain != found:
                self.singular[node.op] = None
            return plain
        return found

    def _gradient(self, node: Node) -> Term:
        """The whole gradient of `node`: a name if the node has one."""
        groups: dict[bool, list[Term]] = {}
        for use, share in self._shares.pop(node)[:: 1 if node.shape else -1]:  # a number's, as in calculus
            share, per_example = arrange(rewrite(share)), self.per_example(use)
            is_averaged = self.m and as_product(share).powers.get(self.m) == -1
            if self.m and is_averaged and not (per_example or self.per_example(node)):
                share, per_example = arrange(arithmetic(ops.multiply, share, self.m)), True  # one m for all
            groups.setdefault(per_example, []).append(self._cut(share))
        sums = []
        for per_example in sorted(groups, reverse=True):  # the cost's share comes before a penalty's
            g = self._total(groups[per_example])
            if per_example != self.per_example(node):
                g = self._rescaled(g, per_example)
            sums.append(g)
        g = arrange(self._total(sums))
        name = self._name_of(node)
        return self._line(name, g, list(self._upstream.get(node, ()))) if name else g

    def _rescaled(self, g: Term, per_example: bool) -> Term:
        """A gradient per example as the true one, or the other way round."""
        assert self.m is not None and self.m.definition is not None
        if not per_example:
            return arithmetic(ops.multiply, g, self.m.definition)
        return arithmetic(ops.divide, g, self.m.definition if isinstance(bare(g), Number) else self.m)

    def _total(self, terms: list[Term]) -> Term:
        scattered = [x for x in terms if x.is_a(ops.scatter)]
        if len(scattered) > 1:
            pieces = [piece for x in scattered for piece in x.args[: len(x.params["indices"])]]
            arrays = [array for x in scattered for array in x.args[len(x.params["indices"]) :]]
            indices = tuple(index for x in scattered for index in x.params["indices"])
            params = {"indices": indices, "shape": terms[0].shape}
            terms = [x for x in terms if not x.is_a(ops.scatter)]
            terms.append(make(ops.scatter, pieces + arrays, params, scattered[0]))
        total = terms[0]
        for term in terms[1:]:
            total = arithmetic(ops.add, self._cut(total), term)
        return total

    def _cut(self, term: Term) -> Term:
        if term.length <= MAX_LINE_LENGTH:
            return term
        part = Symbol(self._names.numbered("g"), term, arrange(term))
        self.gradients[part] = Gradient(part, [], [arrange(term)])
        return part

    def _gradient_symbol(self, of: Symbol) -> Symbol:
        name = self._names.first_free(f"d{of.name}", f"grad_{of.name}")
        self.gradient_of[of] = Symbol(name, of, of=of)
        return self.gradient_of[of]

    def _line(self, of: Symbol, g: Term, upstream: list[Symbol]) -> Term:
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
        is_filler = _is_constant(symbol) and of.definition is not None and of.node not in self._names.of
        folded = is_filler or (self._fold and is_activation)
        self.gradients[symbol] = Gradient(symbol, upstream, list(dict.fromkeys([g, written, best])), folded)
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
                return g, min(cancelled, key=lambda x: x.length)
            if options[0].length < best.length:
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
        return any(x is not self.m for x in symbols_in(*divisors))

    def _depth(self, line: Symbol) -> float:
        """0 for a layer, 1 for an activation of one, 2 for dropout after that; infinite for anything else."""
        assert line.definition is not None
        sources = sources_of(line.definition)
        if len(sources) > 1 or any(part.is_a(ops.matmul) for part in parts(line.definition)):
            return 0
        if sources and sources[0].shape == line.shape:
            return self._depths.get(sources[0], math.inf) + 1
        return math.inf


def _has_ties(node: Node) -> bool:
    x, y = (source.known_value() for source in node.inputs)
    return x is not None and y is not None and bool(np.any(x == y))


def _guarded_ratio(term: Term) -> Term | None:
    return traced(ops.ratio.forward, term.args, {}) if term.is_a(ops.ratio) else None


def _is_constant(x: Symbol) -> bool:
    return x.definition is not None and isinstance(bare(x.definition), Number)


def _written_in(term: Term, symbols: list[Symbol]) -> Term:
    return replaced(term, {x: x.definition for x in symbols})


def _only_scales(share: Term, g: Term) -> bool:
    if share is g or not share.is_a(ops.negative, ops.multiply, ops.divide):
        return share is g
    others = [x for x in share.args if x is not g]
    return g is share.args[0] and all(isinstance(x, Number) and 0 < abs(x.value) < math.inf for x in others)
