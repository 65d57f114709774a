"""Small exact rewrites that need no algebra system. Each is a function that returns a term or None."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..ops import indexing
from ..program.rewriting import Rewrites
from . import operations as ops
from .terms import (
    Form,
    Number,
    Symbol,
    Term,
    arithmetic,
    bare,
    call,
    is_number,
    make,
    number,
    spread,
)

ALL = slice(None)
REWRITES: Rewrites[Term] = Rewrites()


def rewrite(term: Term) -> Term:
    """`term`, of the same shape, with every rewrite applied from the inside out."""
    return rewrite_top(term.with_args(map(rewrite, term.args))) if term.args else term


def rewrite_top(term: Term) -> Term:
    new = REWRITES.apply(term)
    return term if new is None else spread(rewrite(new), term.shape)


@REWRITES.on("elementwise", ops.broadcast_to)
def implicit_broadcast(term: Term) -> Term | None:
    """An elementwise step broadcasts by itself, so the broadcast can move outside it."""
    if term.is_a(ops.broadcast_to) and term.args[0].shape == term.shape:
        return term.args[0]
    if any(x.is_a(ops.broadcast_to) for x in term.args):
        return term.with_args(map(bare, term.args))
    new = term.with_args(x.args[0] if _is_padded(x) else x for x in term.args)
    return new if new is not term and new.shape == term.shape else None


def _is_padded(x: Term) -> bool:
    return x.is_a(ops.reshape) and x.shape == (1,) * (x.ndim - x.args[0].ndim) + x.args[0].shape


@REWRITES.on(ops.reshape, ops.transpose, ops.getitem)
def moved_number(term: Term) -> Term | None:
    """Wherever the entries of a constant array go, they stay what they were."""
    if not (x := bare(term.args[0])).shape:
        # How many entries a mask picks is not known from shapes.
        return None if any(index.dtype == bool for index in term.args[1:]) else x
    return None


@REWRITES.on(ops.concatenate, ops.reshape)
def stacked(term: Term) -> Term | None:
    """A concatenation of pieces with a new axis is a stack, and a slice that loses its axis an index."""
    if term.is_a(ops.concatenate):
        axis = term.params["axis"]
        shape = term.shape[:axis] + term.shape[axis + 1 :]
        pieces = [
            x.args[0] for x in term.args if x.is_a(ops.reshape, ops.broadcast_to) and x.shape[axis] == 1
        ]
        if len(pieces) == len(term.args) and all(x.shape == shape for x in pieces):
            in_place = all(x.is_a(ops.reshape) or not axis for x in term.args)
            return make(ops.stack, pieces, term.params, term) if in_place else None
    if term.is_a(ops.reshape) and (x := term.args[0]).is_a(ops.getitem) and len(x.args) == 1:
        *before, last = x.params["index"] or [None]
        axis = len(before)
        if all(part == ALL for part in before) and isinstance(last, slice) and last.start is not None:
            one = last.start >= 0 and last.step is None and x.shape[axis] == 1
            if one and term.shape == x.shape[:axis] + x.shape[axis + 1 :]:
                return call(ops.getitem, x.args[0], index=(*before, last.start))
    return None


@REWRITES.on(ops.getitem)
def put_and_taken(term: Term) -> Term | None:
    """What was put at one place is what is found there."""
    if (x := term.args[0]).is_a(ops.scatter) and len(x.args) == len(term.args) == 1:
        return x.args[0] if x.params["indices"] == (term.params["index"],) else None
    return None


@REWRITES.on(ops.positive, ops.negative, ops.add, ops.subtract, ops.multiply, ops.divide, ops.power)
def neutral(term: Term) -> Term | None:
    """x * 1, x + 0 and their like."""
    if term.is_a(ops.positive) or (term.is_a(ops.negative) and term.args[0].is_a(ops.negative)):
        return term.args[0] if term.is_a(ops.positive) else term.args[0].args[0]
    if term.is_a(ops.negative) and isinstance(x := term.args[0], Number):
        return number(-x.value)
    if term.is_a(ops.negative):
        return None
    a, b = term.args
    if term.is_a(ops.divide, ops.power) and isinstance(a, Number) and isinstance(b, Number):
        with np.errstate(all="ignore"):  # where Python would raise an error
            value = term.op.forward(np.float64(a.value), b.value)
        if not np.isfinite(value):
            return number(value)
    unit = 0 if term.is_a(ops.add, ops.subtract) else 1
    if is_number(b, unit) and a.dtype.kind == "f":
        return a
    if is_number(a, unit) and b.dtype.kind == "f" and term.is_a(ops.add, ops.multiply):
        return b
    return None


@REWRITES.on(ops.astype, ops.truncate, ops.not_equal)
def needless_cast(term: Term) -> Term | None:
    x = term.args[0]
    if term.is_a(ops.not_equal):
        return x if x.dtype == bool and is_number(term.args[1], 0) else None
    if isinstance(x, Number):
        return number(term.dtype.type(x.value))
    return x if x.dtype == term.dtype or x.dtype.kind == term.dtype.kind == "f" else None


@REWRITES.on(ops.ratio, ops.square, ops.reciprocal, ops.full_like, ops.constant)
def familiar(term: Term) -> Term | None:
    """The usual way to write some of the engine's operations."""
    if term.is_a(ops.ratio):  # which differs from division only at 0 / 0
        return arithmetic(ops.divide, *term.args)
    if term.is_a(ops.square) and term.dtype.kind == "f":
        return call(ops.power, *term.args, number(2))
    if term.is_a(ops.reciprocal) and term.dtype.kind == "f":
        return call(ops.divide, number(1), *term.args)
    if term.is_a(ops.full_like):
        return number(term.dtype.type(term.params["fill"]))
    return term.args[0] if term.is_a(ops.constant) else None


@REWRITES.on(ops.reshape, ops.transpose, ops.getitem, ops.sum, ops.mean)
def needless_move(term: Term) -> Term | None:
    x = term.args[0]
    if term.is_a(ops.transpose):
        axes = term.params["axes"]
        if x.is_a(ops.transpose):
            return call(ops.transpose, x.args[0], axes=tuple(x.params["axes"][i] for i in axes))
        return x if axes == tuple(range(x.ndim)) else None
    if term.is_a(ops.getitem):
        whole = all(part is ... or (isinstance(part, slice) and part == ALL) for part in term.params["index"])
        return x if whole else None
    if term.shape == x.shape and (term.is_a(ops.reshape) or x.dtype.kind == "f"):
        return x
    if term.is_a(ops.reshape) and x.is_a(ops.reshape):
        return call(ops.reshape, x.args[0], shape=term.shape)
    if term.is_a(ops.reshape) and x.is_a(ops.sum):
        longer = tuple(i for i in x.params["axis"] if x.args[0].shape[i] != 1)
        for axis, keepdims in itertools.product((x.params["axis"], longer), (True, False)):
            if (other := call(ops.sum, *x.args, axis=axis, keepdims=keepdims)).shape == term.shape:
                return other
    return None


@REWRITES.on(ops.transpose)
def transposed_product(term: Term) -> Term | None:
    """(A @ B.T).T is B @ A.T."""
    if term.ndim == 2 and (x := term.args[0]).is_a(ops.matmul):
        a, b = x.args
        if a.ndim == b.ndim == 2 and (a.is_a(ops.transpose) or b.is_a(ops.transpose)):
            return call(ops.matmul, call(ops.transpose, b, axes=(1, 0)), call(ops.transpose, a, axes=(1, 0)))
    return None


@REWRITES.on(ops.matmul)
def product_with_number(term: Term) -> Term | None:
    """A matrix product with nothing to add up, one side of which is a number throughout, only scales."""
    if any(x.ndim != 2 for x in term.args) or term.args[0].shape[1] != 1:
        return None
    a, b = map(bare, term.args)
    return None if a.shape and b.shape else arithmetic(ops.multiply, a, b)


@REWRITES.on(ops.multiply)
def outer_product(term: Term) -> Term | None:
    if term.ndim != 2:
        return None
    column, row = term.args
    if row.is_a(ops.getitem, ops.reshape) and row.shape == (1, term.shape[1]) and _adds_an_axis(row):
        row = row.args[0]
    if row.shape == term.shape[1:] and column.shape == (term.shape[0], 1) and _adds_an_axis(column):
        return make(ops.outer, (column.args[0], row), {}, term)
    return None


def _adds_an_axis(term: Term) -> bool:
    if term.is_a(ops.getitem):
        keeps = (p is None or p is ... or (isinstance(p, slice) and p == ALL) for p in term.params["index"])
        return term.args[0].ndim == 1 and all(keeps)
    return term.is_a(ops.reshape) and term.args[0].ndim == 1


@REWRITES.on(ops.sum, ops.any)
def repeated_sum(term: Term) -> Term | None:
    """The sum of n copies is n times one."""
    if not term.args[0].is_a(ops.broadcast_to):
        return None
    whole, x, axis = term.args[0], bare(term.args[0]), term.params["axis"]
    shape = (1,) * (whole.ndim - x.ndim) + x.shape
    if any(shape[i] != 1 for i in axis) or (x.shape and not term.params["keepdims"]):
        return None
    copies = math.prod(whole.shape[i] for i in axis)
    if term.is_a(ops.any):
        return x if copies and x.dtype == bool else None
    return arithmetic(ops.multiply, number(copies), x)


@REWRITES.on(ops.scatter)
def one_hot(term: Term) -> Term | None:
    """One number put into each row, at the place of its label."""
    if (marks := _marks(term)) and not (piece := bare(term.args[0])).shape:
        return call(ops.multiply, piece, marks)
    return None


def _picks(term: Term) -> bool:
    """Whether it puts entries into a matrix by an array of rows and an array of columns."""
    is_scatter = term.is_a(ops.scatter) and term.ndim == 2 and len(term.args) == 3
    return is_scatter and term.params["indices"] == ((indexing.ARRAY, indexing.ARRAY),)


def _marks(term: Term) -> Term | None:
    """The places of a scatter that puts one entry into each row, or each column, by its label."""
    if not _picks(term):
        return None
    for axis, (examples, labels) in enumerate([term.args[1:], term.args[:0:-1]]):
        if (
            examples.op is ops.arange
            and examples.shape == labels.shape == (term.shape[axis],)
            and labels.dtype != bool
        ):
            n = term.shape[1 - axis]
            marks = make(ops.one_hot, (labels,), {"n": n}, Form((*labels.shape, n), np.dtype(float)))
            return call(ops.transpose, marks, axes=(1, 0)) if axis else marks
    return None


def unpicked(term: Term) -> Term:
    """Putting 1 / P[rows, labels] back in place is one_hot(labels) / P, if no other entry of P is 0."""

    def whole(piece: Term) -> Term | None:
        if piece.is_a(ops.getitem) and (piece.params["index"], piece.args[1:]) == place:
            return piece.args[0] if piece.args[0].shape == term.shape else None
        if isinstance(piece, Symbol) and piece.definition and piece.definition.is_a(ops.getitem):
            return whole(piece.definition)
        # Only arithmetic, which then cancels: a logarithm may be NaN at the entries that were not picked.
        rational = piece.is_a(ops.add, ops.subtract, ops.negative, ops.multiply, ops.divide)
        if rational and None not in (args := [whole(bare(x)) for x in piece.args]):
            return piece.with_args(x for x in args if x)
        return None if piece.shape else piece

    if _picks(term):
        marks = _marks(term) or term.with_args([number(1.0), *term.args[1:]])
        place = term.params["indices"][0], term.args[1:]
        if entries := whole(term.args[0]):
            return call(ops.multiply, marks, entries)
    return term.with_args(map(unpicked, term.args))


def _opposite(a: Term, b: Term) -> bool:
    return any(x.is_a(ops.logical_not) and x.args[0] is y for x, y in ((a, b), (b, a)))


@REWRITES.on(ops.where, ops.logical_not, ops.truncate)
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


@REWRITES.on(ops.add, ops.bitwise_or, ops.bitwise_and)
def logic(term: Term) -> Term | None:
    """The masks that say which entries `where` took: on truth values, + is "or"."""
    if any(x.dtype != bool for x in term.args):
        return None
    a, b = term.args
    decides = not term.is_a(ops.bitwise_and)
    if _opposite(a, b) or is_number(a, decides) or is_number(b, decides):
        return number(decides)
    return a if a is b or isinstance(b, Number) else b if isinstance(a, Number) else None


@REWRITES.on(ops.add, ops.where)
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
