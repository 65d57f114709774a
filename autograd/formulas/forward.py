"""The forward pass as formulas: a line for each named Tensor, with the steps between written in place."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..graph import Node
from ..ops.results import is_record
from . import operations as ops
from .arrays import SHORT_INDEX, constant, pattern
from .mean import find_mean
from .names import Names, Unused
from .naming import Graph
from .rewrites import NOTATION, rewrite, rewrite_top
from .sizes import Sizes
from .symbolic import rules_use_result, traced
from .terms import (
    Results,
    Size,
    Symbol,
    Term,
    field_of,
    make,
    number,
    parts,
    symbols_in,
)

MAX_UNNAMED_LENGTH = 32  # names, numbers and operations in an unnamed part of a line
INDEXING = (ops.getitem, ops.scatter, ops.setitem, ops.where)
PRODUCTS = (ops.matmul, ops.linear)
LINEAR = (ops.add, ops.subtract, ops.negative)


class Forward:
    """`terms` has each node's formula, which is a name for those in `inputs` and `lines`.

    If it is `closed`, an unnamed step gets a line only if it is very long, or used more than once.
    """

    def __init__(self, graph: Graph, unused: Unused, per_example: bool, closed: bool = False) -> None:
        self.graph, self.names, self._unused, self._closed = graph, Names(graph), unused, closed
        self.mean = find_mean(graph)
        if self.mean and not per_example:
            self.mean = self.mean._replace(examples=frozenset(), scalings=())
        self.sizes = Sizes(graph, self.names, self.mean)
        self.terms: dict[Node, Term] = {}
        self.inputs: list[Symbol] = []
        self.lines: list[Symbol] = []
        self.several: list[Results] = []  # the groups of `lines` that one operation gives
        self.unnamed: list[Symbol] = []  # the inputs that the user has no name for
        self.uses: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
        for node in graph.nodes:
            for source in graph.inputs[node]:
                self.uses[source].append(node)
        for node in graph.nodes:
            self.terms[node] = self._step(node) if node.op else self._leaf(node)
        self.results = [x for root in graph.roots if isinstance(x := self.terms[root], Symbol)]

    def per_example(self, node: Node | None) -> bool:
        """Whether its gradient is written as `m` times its `.grad`."""
        return self.mean is not None and node in self.mean.examples

    def grouped(self, lines: Mapping[Symbol, Term]) -> dict[Symbol, Term]:
        """These lines, with the results of one operation in one."""
        groups = {x: results for results in self.several for x in results.fields.values()}
        return {groups.get(x, x): term.args[0] if x in groups else term for x, term in lines.items()}

    def is_temporary(self, line: Symbol) -> bool:
        is_made_up = line.node not in self.names.of and line not in self.results
        return is_made_up and line.definition is not None and not isinstance(line, Size) and not line.of

    def _leaf(self, node: Node) -> Term:
        name = self.names.of.get(node)
        is_fixed = name is None and not node.requires_grad and node not in self.graph.roots
        if is_fixed and (written := self._written_out(node)):
            return written
        symbol = Symbol(name or self.graph.made_up.get(node) or self.names.numbered("c"), node)
        self.inputs.append(symbol)
        if name is None:
            self.unnamed.append(symbol)
        return symbol

    def _written_out(self, node: Node) -> Term | None:
        """A number, a short index, or an array such as `ones` or `eye`, needs no name."""
        value = node.known_value()
        if value is None:
            return None
        if not node.shape:
            return self.sizes.written(node, self.uses[node][0]) or number(value)
        is_index = value.dtype.kind != "f" and all(use.op in INDEXING for use in self.uses[node])
        if is_index and value.size <= SHORT_INDEX:
            return constant(value)
        return pattern(value) if is_index or (value.dtype.kind == "f" and value.size != 1) else None

    def _step(self, node: Node) -> Term:
        op, params = node.op, node.params
        assert op is not None
        args = [self.terms[x] for x in self.graph.inputs[node]]
        if op is ops.field or op is ops.whole_field:
            term = field_of(args[0], params["name"])
            if isinstance(term, Symbol):
                return term
        elif is_record(node):
            return self._several(node, make(op, args, params, node))
        elif op is ops.linear:  # written out, as X @ W.T + b
            term = rewrite(traced(op.forward, args, params), [NOTATION])
        else:
            term = rewrite_top(make(op, args, params, node), [NOTATION])
        name = self._name(node)
        if name is None and self._deserves_a_line(node, term):
            name = self.graph.made_up[node]
        if name is None:
            return term
        self.lines.append(Symbol(name, node, term))
        return self.lines[-1]

    def _name(self, node: Node) -> str | None:
        if node in self.names.of or node not in self.graph.roots:
            return self.names.of.get(node)
        return self.names.first_free("J" if math.prod(node.shape) == 1 else "out", "result")

    def _several(self, node: Node, term: Term) -> Term:
        """`w, V = eigh(A)`. The rules may need a result that the forward pass does not."""
        used = {use.params["name"]: use for use in self.uses[node]}
        given = self._unused.get(node, {}) | {key: name for key, x in used.items() if (name := self._name(x))}
        if self._closed and not given:
            return term
        fields = {}
        for key in node.dtype.names or ():
            if key in used:
                fields[key] = Symbol(
                    given.get(key) or self.graph.made_up[used[key]], used[key], field_of(term, key)
                )
            else:
                name = self.names.first_free(given[key]) if key in given else self.names.numbered("r")
                fields[key] = Symbol(name, field_of(term, key), field_of(term, key))
        self.several.append(results := Results(node, term, fields))
        self.lines += fields.values()
        return results

    def _deserves_a_line(self, node: Node, term: Term) -> bool:
        """Whether it is long, or else it or its gradient would be written more than once."""
        uses = self.uses[node]
        if _only_flattens(node, self.graph.inputs[node][0]) and all(use.op in PRODUCTS for use in uses):
            return False
        if term.length > MAX_UNNAMED_LENGTH:
            return True
        has_product = any(part.is_a(ops.matmul) for part in parts(term))
        if len(uses) > 1:
            return term.length > 3 or has_product or (term.length == 3 and len(sources_of(term)) > 1)
        if self._closed or not node.requires_grad:
            return False
        is_activation = term.is_elementwise and len(term.args) == 1 and term.length > 2
        if (is_activation or _is_opaque(node)) and term.op is node.op and rules_use_result(term):
            return True
        if term.length <= 2:
            return False
        use = uses[0]
        if node.scopes:  # it is a layer's result
            return True
        if _is_opaque(use):
            return True  # the rules of max and softmax say it again and again
        if use.op in PRODUCTS and term.length > 5 and all(x.requires_grad for x in self.graph.inputs[use]):
            return True
        weighty = has_product or term.length > (6 if len(sources_of(term)) > 2 else 8)
        return weighty and not self._is_linear(use, term)

    def _is_linear(self, use: Node, term: Term) -> bool:
        assert use.op is not None
        if use.op in (ops.multiply, ops.divide):
            return any(x.op is None and not x.shape and not x.requires_grad for x in self.graph.inputs[use])
        if use.op in PRODUCTS:
            return term.length < 6
        return use.op in LINEAR or use.op.kind in ("move", "sum")


def _only_flattens(node: Node, source: Node) -> bool:
    return node.op is ops.reshape and len(node.shape) == 2 and node.shape[-1:] == source.shape[-1:]


def _is_opaque(node: Node) -> bool:
    return node.op is not None and node.op.kind == "other" and node.op not in PRODUCTS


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
