"""The backward pass as formulas: the engine's own sweep, with symbols for values."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable

import numpy as np

from ..backward import needing_gradients, sweep
from ..graph import Node
from ..lazy import Share, force
from ..ops import Value
from ..ops.results import Fields
from ..safety.masks import Masked, with_masks
from . import operations as ops
from .arrange import arrange, as_product, build, collect
from .forward import Forward
from .lines import Lines
from .rewrites import rewrite
from .rules import Rules
from .symbolic import Symbolic, fitted, term_of
from .terms import (
    Number,
    Symbol,
    Term,
    arithmetic,
    bare,
    call,
    is_number,
    make,
    meaning,
    number,
    spread,
    symbols_in,
)


class Parts(Share):
    """A gradient as its shares, each with the step that it came from. They are added up once all are in."""

    __slots__ = ("shares",)
    precedence = 2

    def __init__(self, *shares: tuple[Node, Term]) -> None:
        self.shares = list(shares)

    def __add__(self, other: Parts) -> Parts:
        self.shares += other.shares
        return self


class Reverse:
    """For `fold` see `Lines`, and for `guards` see `Rules`."""

    def __init__(self, forward: Forward, fold: bool, guards: bool) -> None:
        self.forward, self.graph, self.m = forward, forward.graph, forward.sizes.m
        self.lines, self.rules = Lines(forward, fold), Rules(forward, guards)
        self.seeds: dict[Symbol, Symbol] = {}  # each result's upstream gradient, unless it is the one cost
        self._upstream: dict[Node, dict[Symbol, None]] = {}
        self._leaves: list[tuple[Node, Parts]] = []  # whose lines wait for the end of their layer
        self._twins = self._symbolic_graph()
        self._nodes = {twin: node for node, twin in self._twins.items()}
        results = tuple(self._twins[root] for root in self.graph.roots)
        end = Node(np.zeros(()), True, None, results, {})  # which hands each result its seed
        for _ in sweep(needing_gradients(end), np.ones(()), self._shares):
            pass
        self._finish_leaves()

    def _symbolic_graph(self) -> dict[Node, Node]:
        """A twin of each node, which has formulas for values. A leaf comes just before its first use."""
        twins: dict[Node, Node] = {}
        graph = self.graph
        for node in dict.fromkeys(
            [*[x for y in graph.nodes if y.op for x in (*graph.inputs[y], y)], *graph.roots]
        ):
            inputs = graph.inputs[node]
            saved: Value = tuple(Symbolic(self.forward.terms[x]) for x in (node, *inputs))
            twins[node] = Node(
                node.value,
                node.requires_grad,
                node.op,
                tuple(map(twins.__getitem__, inputs)),
                node.params,
                saved,
            )
        return twins

    def _seeded(self) -> Iterable[tuple[Node, Value]]:
        for result in self.forward.results:
            if (node := result.node) and node.requires_grad:
                if len(self.forward.results) > 1 or result.size != 1:
                    self.seeds[result] = self.lines.seed(
                        result, bool(node.op) and not self.forward.uses[node]
                    )
                yield (
                    self._twins[node],
                    Parts((node, self.seeds.get(result) or spread(number(1.0), node.shape))),
                )

    def _shares(self, twin: Node, found: Value, wanted: Container[Node]) -> Iterable[tuple[Node, Value]]:
        """One step of the sweep: name the node's gradient, and pass it on."""
        if twin not in self._nodes:
            return self._seeded()
        node, mask = self._nodes[twin], None
        if isinstance(found, Masked):
            truth = rewrite(term_of(force(found.mask).astype(bool)))
            mask = Symbolic(self.lines.cut(truth))  # lest it grow with every step
            found = found.gradient
        if not node.op:
            self._leaves.append((node, found))
            return ()
        name = self._name_of(node)
        g: Term | Fields
        if isinstance(found, Fields):
            g = found
        elif not self.forward.uses[node]:
            g = found.shares[0][1]
        else:
            if name:
                self._finish_leaves()
            g = self._gradient(node, found)
        inputs = self.graph.inputs[node]
        positions = [i for i, x in enumerate(twin.inputs) if x in wanted]
        for i in positions:
            self._upstream.setdefault(inputs[i], {}).update({name: None} if name else self._upstream[node])
        if node.op is ops.field and isinstance(g, Term):
            return [(twin.inputs[0], Fields({node.params["name"]: Symbolic(g)}, inputs[0].dtype))]
        passed = []
        for i, share in zip(positions, self.rules.shares(node, positions, g)):
            # A mask keeps out 0 * inf, so a rule that only passes `g` on, or scales it, needs none.
            if (
                mask is not None
                and node.op.kind == "elementwise"
                and node.op is not ops.where
                and not _only_scales(share, g)
            ):
                share = call(ops.where, mask.term, share, number(0))
            passed.append((twin.inputs[i], Parts((node, fitted(share, self.forward.terms[inputs[i]])))))
        return (
            with_masks(twin, mask, positions, passed) if mask is not None or node.op is ops.where else passed
        )

    def _finish_leaves(self) -> None:
        while self._leaves:
            self._gradient(*self._leaves.pop())

    def _name_of(self, node: Node) -> Symbol | None:
        term = self.forward.terms[node]
        return term if type(term) is Symbol and term.node is node else None

    def _gradient(self, node: Node, found: Parts) -> Term:
        """The whole gradient of `node`: a name if the node has one."""
        groups: dict[bool, list[Term]] = {}
        for use, share in found.shares[:: 1 if node.shape else -1]:  # a number's, as in calculus
            share, per_example = arrange(rewrite(share)), self.forward.per_example(use)
            if self.m and len(found.shares) > 1 and not per_example and self._is_averaged(share, node):
                share, per_example = arrange(arithmetic(ops.multiply, share, self.m)), True  # one m for all
            groups.setdefault(per_example, []).append(self.lines.cut(share))
        sums = []
        for per_example in sorted(groups, reverse=True):  # the cost's share comes before a penalty's
            g = self._total(groups[per_example])
            if per_example != self.forward.per_example(node):
                g = self._rescaled(g, per_example)
            sums.append(g)
        g = arrange(self._total(sums))
        name = self._name_of(node)
        return self.lines.add(name, g, list(self._upstream.get(node, ()))) if name else g

    def _is_averaged(self, share: Term, node: Node) -> bool:
        """Whether a share has a 1 / m that it can have in common with others. A penalty keeps its own."""
        if not self.m or self.forward.per_example(node) or as_product(share).powers.get(self.m) != -1:
            return False
        return self.m.value in node.shape or any(x.of for x in symbols_in(share))

    def _rescaled(self, g: Term, per_example: bool) -> Term:
        """A gradient per example as the true one, or the other way round."""
        assert self.m is not None and self.m.definition is not None
        if not per_example:
            m = self.m  # which is a number in the terms where it has no letter to cancel
            scaled = [p.times(as_product(m if p.powers.get(m, 0) < 0 else meaning(m))) for p in collect(g)]
            return spread(build(scaled), g.shape)
        return arithmetic(ops.divide, g, self.m.definition if isinstance(bare(g), Number) else self.m)

    def _total(self, terms: list[Term]) -> Term:
        terms = _rejoined(terms)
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
            total = arithmetic(ops.add, self.lines.cut(total), term)
        return total


def _rejoined(shares: list[Term]) -> list[Term]:
    """After `x[i] += v`, the gradient outside `i` and that inside it are the whole one again."""
    for rest in shares:
        if rest.is_a(ops.setitem) and len(rest.args) == 2 and is_number(rest.args[1], 0):
            g, index = rest.args[0], rest.params["index"]
            inside = call(ops.scatter, call(ops.getitem, g, index=index), indices=(index,), shape=g.shape)
            if (inside := arrange(inside)) in shares:
                others = list(shares)
                others.remove(inside)
                others[others.index(rest)] = g
                return others
    return shares


def _only_scales(share: Term, g: Term | Fields) -> bool:
    if share is g or not share.is_a(ops.negative, ops.multiply, ops.divide):
        return share is g
    others = [x for x in share.args if x is not g]
    return g is share.args[0] and all(isinstance(x, Number) and 0 < abs(x.value) < math.inf for x in others)
