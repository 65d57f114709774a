"""Rewrites of `where`, and of the masks that say which entries it took."""

from __future__ import annotations

import math

import numpy as np

from .. import operations as ops
from ..terms import (
    Form,
    Number,
    Term,
    arithmetic,
    call,
    is_number,
    make,
    number,
)
from .tables import NOTATION


def _opposite(a: Term, b: Term) -> bool:
    return any(x.is_a(ops.logical_not) and x.args[0] is y for x, y in ((a, b), (b, a)))


@NOTATION.on(ops.where, ops.logical_not, ops.truncate)
def truth(term: Term) -> Term | None:
    """Numbers that serve as truth values, such as a mask that was made numbers to be moved or added up."""
    if term.is_a(ops.where, ops.logical_not) and (x := term.args[0]).dtype != bool and x.shape:
        return term.with_args([call(ops.not_equal, x, number(0)), *term.args[1:]])
    if term.is_a(ops.truncate) and term.dtype == bool and term.args[0].dtype != bool:
        return _where_nonzero(term.args[0])
    return None


def _where_nonzero(count: Term) -> Term | None:
    if count.dtype == bool or isinstance(count, Number):
        return count if count.dtype == bool else number(bool(count.known_value()))
    if count.is_a(ops.multiply, ops.divide):
        x, by = (
            count.args[::-1] if count.is_a(ops.multiply) and isinstance(count.args[0], Number) else count.args
        )
        return _where_nonzero(x) if isinstance(by, Number) and 0 < by.value < math.inf else None
    if count.is_a(ops.add, ops.sum, ops.astype, ops.broadcast_to, ops.reshape, ops.transpose, ops.getitem):
        inputs = count.args if count.is_a(ops.add) else count.args[:1]
        masks = [
            mask for x in inputs if not isinstance(x, Number) or x.value >= 0 if (mask := _where_nonzero(x))
        ]
        if len(masks) == len(inputs):
            op = {ops.add: ops.bitwise_or, ops.sum: ops.any}.get(count.op, count.op)
            form = Form(count.shape, np.dtype(bool))
            return (
                masks[0]
                if count.is_a(ops.astype)
                else make(op, [*masks, *count.args[len(masks) :]], count.params, form)
            )
    return None


@NOTATION.on(ops.add, ops.bitwise_or, ops.bitwise_and)
def logic(term: Term) -> Term | None:
    """The masks that say which entries `where` took: on truth values, + is "or"."""
    if any(x.dtype != bool for x in term.args):
        return None
    a, b = term.args
    decides = not term.is_a(ops.bitwise_and)
    if _opposite(a, b) or is_number(a, decides) or is_number(b, decides):
        return number(decides)
    return a if a is b or isinstance(b, Number) else b if isinstance(a, Number) else None


@NOTATION.on(ops.add, ops.where)
def choice(term: Term) -> Term | None:
    """A `where` whose answer is known: from its condition, its branches, or a `where` round it."""
    if term.is_a(ops.add) and all(x.is_a(ops.where) for x in term.args):
        (c, a, b), (d, p, q) = (x.args for x in term.args)
        if c is d:
            return call(ops.where, c, arithmetic(ops.add, a, p), arithmetic(ops.add, b, q))
    if not term.is_a(ops.where):
        return None
    condition, a, b = term.args
    if isinstance(condition, Number) or a is b:
        known = b if is_number(condition, 0) else a
        return known if known.dtype != bool or term.dtype == bool else None
    if condition.is_a(ops.logical_not):
        return call(ops.where, condition.args[0], b, a)
    branches = _given(a, condition, 1), _given(b, condition, 2)
    return None if branches == (a, b) else call(ops.where, condition, *branches)


def _given(term: Term, condition: Term, branch: int) -> Term:
    if term.is_a(ops.where) and (
        term.args[0] is condition or (branch == 1 and _implies(condition, term.args[0]))
    ):
        return _given(term.args[branch], condition, branch) if term.args[branch].dtype != bool else term
    return (
        term.with_args(_given(arg, condition, branch) for arg in term.args) if term.is_elementwise else term
    )


def _implies(a: Term, b: Term) -> bool:
    return a is b or (a.is_a(ops.bitwise_and) and a.dtype == bool and any(_implies(x, b) for x in a.args))
