"""The derivative of one step, as a short label for a picture."""

from __future__ import annotations

from collections.abc import Callable

from ..graph import Node
from ..ops.results import Fields, is_record
from . import operations as ops
from .display import displayed
from .rewrites import rewrite
from .symbolic import Symbolic, edited_share, fitted, plain_twin, shares, unguarded
from .terms import Symbol, Term, bare, call, field_of, is_number, number, replaced
from .text import Text


class Label(Text):
    def method(self, term: Term) -> str | None:
        if term.is_a(ops.scatter) and len(indices := term.params["indices"]) == 1:
            index = self.index(indices[0], iter(term.args[1:]))
            return f"zeros({self.setting(term.shape)}).at[{index}].add({self(term.args[0])})"
        if term.is_a(ops.setitem):
            index = self.index(term.params["index"], iter(term.args[2:]))
            return f"{self.receiver(term.args[0])}.at[{index}].set({self(term.args[1])})"
        return super().method(term)


text = Label()


def local_derivative(node: Node, i: int, name_of: Callable[[Node], str]) -> str:
    """The derivative of `node` with respect to its input `i`, by the engine's own rule.

    For an elementwise step it is the factor that multiplies the upstream gradient, such as `1 - A**2`.
    For any other it is the whole rule, in which `g` is the upstream gradient, such as `g @ X.T`.
    """
    op, params = node.op, node.params
    if op is None or not op.differentiable:
        return "0"
    if op is ops.field:
        return "g"
    saved = [_term(x, name_of) for x in (node, *node.inputs)]
    g = Symbol("g", saved[0])
    try:
        if is_record(node):
            fields = {key: Symbolic(field_of(g, key)) for key in node.dtype.names or ()}
            floats = {key: x for key, x in fields.items() if x.dtype.kind == "f"}
            [share] = shares(op, [i], Fields(floats, node.dtype), saved, params)
        else:
            share = edited_share(
                op, i, g, saved, params, unguarded if op.kind == "elementwise" else plain_twin
            )
    except (RuntimeError, ValueError, IndexError):  # it is missing, or gives the wrong shape
        return "no rule"
    if op.kind != "elementwise":
        label = bare(rewrite(fitted(share, saved[i + 1])))
        return text(label if label.is_a(ops.scatter) else displayed(label))
    return text(displayed(_without_ones(bare(rewrite(replaced(share, {g: number(1.0)}))))))


def _term(node: Node, name_of: Callable[[Node], str]) -> Term:
    if node.op is None and node.owner is None and isinstance(node.value, int | float):
        return number(node.value)
    return Symbol(name_of(node), node)


def _without_ones(term: Term) -> Term:
    """A label is not run, so it needs no `1.0 *` or cast to keep truth values from arithmetic."""
    term = (
        term.with_args(map(_without_ones, term.args))
        if term.is_a(ops.multiply, ops.divide, ops.where)
        else term
    )
    if term.is_a(ops.astype):
        return term.args[0]
    if term.is_a(ops.multiply) and is_number(term.args[0], 1):
        return term.args[1]
    if term.is_a(ops.multiply) and is_number(term.args[0], -1) and term.args[1].dtype != bool:
        return call(ops.negative, term.args[1])
    return number(1) if is_number(term, 1) else number(-1) if is_number(term, -1) else term
