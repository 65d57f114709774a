"""The forward pass as formulas: a line for each named Tensor, with the steps between written in place."""

from __future__ import annotations

import math

import numpy as np

from ..graph import Node
from . import operations as ops
from .names import Names
from .naming import Graph
from .rewrites import rewrite_top
from .symbolic import traced
from .terms import SHORT_INDEX, Symbol, Term, constant, make, number, parts, pattern, symbols_in

MAX_UNNAMED_LENGTH = 32  # names, numbers and operations in an unnamed part of a line
INDEXING = (ops.getitem, ops.scatter, ops.setitem, ops.where)
PRODUCTS = (ops.matmul, ops.linear)
LINEAR = (ops.add, ops.subtract, ops.negative)


class Forward:
    """`terms` has each node's formula, which is a name for those in `inputs` and `lines`."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, Names(graph)
        self.terms: dict[Node, Term] = {}
        self.inputs: list[Symbol] = []
        self.lines: list[Symbol] = []
        self.unnamed: list[Symbol] = []  # the inputs that the user has no name for
        self.uses: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
        for node in graph.nodes:
            for source in graph.inputs[node]:
                self.uses[source].append(node)
        for node in graph.nodes:
            self.terms[node] = self._step(node) if node.op else self._leaf(node)
        result = self.terms[graph.root]
        assert isinstance(result, Symbol)
        self.result = result

    def _leaf(self, node: Node) -> Term:
        name = self.names.of.get(node)
        if name is None and not node.requires_grad and (written := self._written_out(node)):
            return written
        symbol = Symbol(name or self.graph.made_up.get(node) or self.names.numbered("c"), node)
        self.inputs.append(symbol)
        if name is None:
            self.unnamed.append(symbol)
        return symbol

    def _written_out(self, node: Node) -> Term | None:
        """A number, a short index, or an array such as `ones` or `eye`, needs no name."""
        value = node.known_value()
        if value is None or not node.shape:
            return None if value is None else number(value)
        is_index = value.dtype.kind != "f" and all(use.op in INDEXING for use in self.uses[node])
        if is_index and value.size <= SHORT_INDEX:
            return constant(value)
        return pattern(value) if is_index or (value.dtype.kind == "f" and value.size != 1) else None

    def _step(self, node: Node) -> Term:
        op, _, params = node.as_written()
        assert op is not None
        args = [self.terms[x] for x in self.graph.inputs[node]]
        if op is ops.linear:  # written out, as X @ W.T + b
            term = rewrite_top(traced(op.forward, args, params))
        else:
            term = rewrite_top(make(op, args, params, node))
        name = self.names.of.get(node)
        if name is None and node is self.graph.root:
            name = self.names.first_free("J" if math.prod(node.shape) == 1 else "out", "result")
        if name is None and self._deserves_a_line(node, term):
            name = self.graph.made_up[node]
        if name is None:
            return term
        self.lines.append(Symbol(name, node, term))
        return self.lines[-1]

    def _deserves_a_line(self, node: Node, term: Term) -> bool:
        """Whether it is long, or else it or its gradient would be written more than once."""
        uses = self.uses[node]
        if term.length > MAX_UNNAMED_LENGTH:
            return True
        has_product = any(part.is_a(ops.matmul) for part in parts(term))
        if len(uses) > 1:
            return term.length > 3 or has_product
        if uses[0].op and uses[0].op.kind == "other" and uses[0].op not in PRODUCTS:
            return (
                term.length > 2 and node.requires_grad
            )  # the rules of max and softmax say it again and again
        weighty = has_product or term.length > (6 if len(sources_of(term)) > 2 else 8)
        return weighty and node.requires_grad and not self._is_linear(uses[0], term)

    def _is_linear(self, use: Node, term: Term) -> bool:
        assert use.op is not None
        if use.op in (ops.multiply, ops.divide):
            return any(x.op is None and not x.shape and not x.requires_grad for x in self.graph.inputs[use])
        if use.op in PRODUCTS:
            return term.length < 6
        return use.op in LINEAR or use.op.kind in ("move", "sum")


def sources_of(term: Term) -> list[Symbol]:
    """The names in `term` that need a gradient."""
    return [x for x in symbols_in(term) if x.node and x.node.requires_grad]


def recorded_value(symbol: Symbol) -> np.ndarray | None:
    """An input's value. Of a large plain array that `backward()` has let go, only the user's own is left."""
    assert symbol.node is not None
    value = symbol.node.known_value()
    if value is None and symbol.node.owner and isinstance(owned := symbol.node.owner(), np.ndarray):
        value = owned
    return None if value is None else np.asarray(value)
