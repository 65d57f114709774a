"""Picking one entry of a vector, or of each row, has a one-hot derivative."""

from __future__ import annotations

import numpy as np

from ...ops import indexing
from .. import operations as ops
from ..terms import (
    Form,
    Number,
    Symbol,
    Term,
    bare,
    call,
    make,
    number,
    transposed,
)
from .tables import IDENTITIES, NOTATION


@IDENTITIES.on(ops.scatter)
def one_hot(term: Term) -> Term | None:
    """One number put into each row, at the place of its label."""
    if (marks := marks_of(term)) and isinstance(piece := bare(term.args[0]), Number):
        return call(ops.multiply, piece, marks)
    return None


@NOTATION.on(ops.getitem)
def along_an_axis(term: Term) -> Term | None:
    x, *arrays = term.args
    if x.ndim < 2 or term.params["index"] != (indexing.ARRAY,) * x.ndim:
        return None
    shapes = [(n, *[1] * (x.ndim - 1 - i)) for i, n in enumerate(x.shape)]
    others = [i for i, array in enumerate(arrays) if not (_counts(array) and array.shape == shapes[i])]
    if len(others) != 1 or arrays[others[0]].ndim != x.ndim or arrays[others[0]].dtype == bool:
        return None
    return make(ops.take_along_axis, [x, arrays[others[0]]], {"axis": others[0]}, term)


def one_hot_of(labels: Term, n: int) -> Term:
    return make(ops.one_hot, (labels,), {"n": n}, Form((*labels.shape, n), np.dtype(float)))


def _picks(term: Term) -> bool:
    """Whether it puts entries into a matrix by an array of rows and an array of columns."""
    is_scatter = term.is_a(ops.scatter) and term.ndim == 2 and len(term.args) == 3
    return is_scatter and term.params["indices"] == ((indexing.ARRAY, indexing.ARRAY),)


def marks_of(term: Term) -> Term | None:
    """The places of a scatter that puts one entry into a vector, or into each row or column by its label."""
    if term.is_a(ops.scatter) and term.ndim == 1:
        match term.params["indices"], term.args[1:]:
            case [[int() | np.integer() as k]], [] if not isinstance(k, bool):
                return one_hot_of(number(k % term.size), term.size)
            case [[indexing.ARRAY]], [k] if not k.shape and k.dtype != bool:
                return one_hot_of(k, term.size)
    if not _picks(term):
        return None
    for axis, (examples, labels) in enumerate([term.args[1:], term.args[:0:-1]]):
        n = term.shape[axis]
        if labels.dtype != bool and labels.shape == examples.shape and labels.size == n and _counts(examples):
            marks = one_hot_of(
                call(ops.reshape, labels, shape=(n,)) if labels.ndim > 1 else labels, term.shape[1 - axis]
            )
            return transposed(marks) if axis else marks
    return None


def _counts(rows: Term) -> bool:
    return (rows.args[0] if rows.is_a(ops.reshape) else rows).is_a(ops.arange)


def unpicked(term: Term) -> Term:
    """Putting 1 / P[rows, labels] back in place is one_hot(labels) / P, if no other entry of P is 0."""

    def whole(piece: Term) -> Term | None:
        if piece.is_a(ops.getitem) and _place(piece) == _place(term) and piece.args[0].shape == term.shape:
            return piece.args[0]
        if isinstance(piece, Symbol) and piece.definition and piece.definition.is_a(ops.getitem):
            return whole(piece.definition)
        # Only arithmetic, which then cancels: a logarithm may be NaN at the entries that were not picked.
        rational = piece.is_a(ops.add, ops.subtract, ops.negative, ops.multiply, ops.divide)
        if rational and None not in (args := [whole(bare(x)) for x in piece.args]):
            return piece.with_args(x for x in args if x)
        return None if piece.shape else piece

    if ((marks := marks_of(term)) or _picks(term)) and (entries := whole(term.args[0])):
        return call(ops.multiply, marks or term.with_args([number(1.0), *term.args[1:]]), entries)
    return term.with_args(map(unpicked, term.args))


def _place(term: Term) -> object:
    return term.params["index"] if term.is_a(ops.getitem) else term.params["indices"][0], term.args[1:]
