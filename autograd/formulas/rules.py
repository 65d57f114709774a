"""What the engine's rules give when they run on formulas."""

from __future__ import annotations

import math
from collections.abc import Container
from functools import partial

import numpy as np

from ..graph import Node
from ..ops import Op
from ..ops.results import Fields
from . import operations as ops
from .arrays import pattern
from .forward import Forward
from .symbolic import (
    Edit,
    Symbolic,
    edited_share,
    is_built_in,
    plain_twin,
    shares,
    term_of,
    traced,
    unguarded,
)
from .terms import (
    Number,
    Term,
    call,
    meaning,
    number,
    parts,
    spread,
    substitute,
    symbols_in,
)


class Rules:
    """`guards` keeps what only matters at singular points, such as a norm of 0: code needs that."""

    def __init__(self, forward: Forward, guards: bool) -> None:
        self.forward, self._guards = forward, guards
        self.singular: dict[Op, None] = {}  # the operations whose guards were left out

    def shares(self, node: Node, wanted: list[int], g: Term | Fields) -> list[Term]:
        """The shares of the `wanted` inputs, still broadcast."""
        op, params = node.op, node.params
        assert op is not None
        saved = [self.forward.terms[x] for x in (node, *self.forward.graph.inputs[node])]
        if isinstance(g, Fields):
            found = shares(op, wanted, g, saved, params)
            if self._guards or not is_built_in(op):
                return found
            given = {*saved, *map(term_of, g.parts.values())}
            plain = [_untied(x, given) for x in found]
            self.singular |= {op: None} if plain != found else {}
            return plain
        counted: Edit = partial(self._counted, node) if op in (ops.mean, ops.var, ops.std) else lambda _: None
        if op in (ops.mean, ops.var, ops.std):
            found = [edited_share(op, 0, g, saved, params, counted)]
        else:
            found = shares(op, wanted, g, saved, params)
        if self._guards:
            cancels = op is ops.log_loss and meaning(saved[1]).is_a(ops.sigmoid)
            return found if cancels else [substitute(x, _guarded_ratio) for x in found]
        if op in (ops.maximum, ops.minimum) and _has_ties(node):
            return found
        if op is ops.det and _is_regular(node):
            plain = [edited_share(op, 0, g, saved, params, _by_the_inverse)]
        elif op.kind == "elementwise" and any(x.dtype == bool and x.args for x in parts(*found)):
            plain = [edited_share(op, i, g, saved, params, unguarded) for i in wanted]
        elif any(map(plain_twin, parts(*found))):
            edit: Edit = lambda part: plain_twin(part) or counted(part)
            plain = [edited_share(op, i, g, saved, params, edit) for i in wanted]
        else:
            return found
        if plain != found and op not in (ops.logsumexp, ops.logaddexp):  # whose singular points are infinite
            self.singular[op] = None
        return plain

    def _counted(self, node: Node, part: Term) -> Term | None:
        """`part` of the rule of a mean or a variance, with a letter for the count that it divides by."""
        forward, axis, lost = self.forward, node.params["axis"], node.params.get("ddof", 0)
        [x], m = forward.graph.inputs[node], forward.sizes.m
        count = math.prod(x.shape[i] for i in axis)
        if not part.is_a(ops.divide) or count <= lost:
            return None
        if m and forward.per_example(x) and not forward.per_example(node) and not (lost or count % m.value):
            size = call(ops.multiply, m, forward.sizes.along(x, axis, count // m.value))
        else:
            size = call(ops.subtract, forward.sizes.along(x, axis), number(lost))
        return call(ops.divide, part.args[0], size)


def _untied(term: Term, given: Container[Term]) -> Term:
    """The rule of a decomposition where, as in the recorded pass, a value is only tied with itself."""
    if term in given:
        return term
    term = term.with_args(_untied(x, given) for x in term.args)
    if term.is_a(ops.where):  # a NaN says that there is no gradient at a tie
        others = [x for x in term.args[1:] if not (isinstance(x, Number) and math.isnan(x.value))]
        term = spread(others[0], term.shape) if len(others) == 1 else term
    is_settled = term.is_a(ops.less_equal) or not symbols_in(term)
    if is_settled and term.args and term.shape and (value := term.known_value()) is not None:
        found = pattern(np.asarray(value))
        if found and (found.is_a(ops.eye) or not symbols_in(term) or not np.any(value)):
            return found
    return term


def _is_regular(determinant: Node) -> bool:
    """Whether its matrix has an inverse. Rounding may leave a singular one a determinant that is not 0."""
    matrix, value = determinant.inputs[0].known_value(), determinant.known_value()
    if matrix is None or not matrix.size or not np.isfinite(matrix).all():
        return value is not None and bool(np.all(value))
    return bool(np.all(np.linalg.matrix_rank(matrix) == matrix.shape[-1]))


def _has_ties(node: Node) -> bool:
    x, y = (source.known_value() for source in node.inputs)
    return x is not None and y is not None and bool(np.any(x == y))


def _by_the_inverse(term: Term) -> Term | None:
    if not term.is_a(ops.cofactors):
        return None
    a, determinant = map(Symbolic, term.args)
    return term_of((determinant[..., None, None] if a.ndim > 2 else determinant) * ops.inv(a).mT)


def _guarded_ratio(term: Term) -> Term | None:
    return traced(ops.ratio.forward, term.args, {}) if term.is_a(ops.ratio) else None
