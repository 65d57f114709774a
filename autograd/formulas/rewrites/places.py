"""Plainer forms of `scatter`, the derivative of indexing, for reading."""

from __future__ import annotations

import functools
import math
import string

import numpy as np

from ...ops import indexing
from .. import operations as ops
from ..terms import (
    Term,
    bare,
    call,
    make,
    number,
    spread,
    transposed,
)
from .notation import box_of, repeated_axis
from .picks import marks_of, one_hot_of
from .tables import DISPLAY, NOTATION, rewrite

ALL = slice(None)


@DISPLAY.on(ops.scatter)
def summed_repeats(term: Term) -> Term | None:
    (index, *others), (piece, *arrays) = term.params["indices"], term.args
    if others or (axis := repeated_axis(index, arrays, term.shape)) is None:
        return None
    shape = (*term.shape[: axis + 1], arrays[0].params["repeats"], *term.shape[axis + 1 :])
    if piece.size != math.prod(shape):
        return None
    return call(ops.sum, call(ops.reshape, piece, shape=shape), axis=(axis + 1,), keepdims=False)


@DISPLAY.on(ops.scatter)
def labelled_rows(term: Term) -> Term | None:
    """The derivative of picking by labels, and of looking rows up in a table, has their one-hot form."""
    (index, *others), (piece, *arrays) = term.params["indices"], term.args
    if marks := marks_of(term):
        if piece.ndim == 1 and marks.is_a(ops.one_hot):
            piece = call(ops.reshape, piece, shape=(piece.size, 1))
        return rewrite(call(ops.multiply, piece, marks), [NOTATION])
    by_rows = not others and index[:1] == (indexing.ARRAY,) and all(part in (ALL, ...) for part in index[1:])
    if not by_rows or arrays[0].dtype == bool or piece.shape != arrays[0].shape + term.shape[1:]:
        return None
    marks, n = one_hot_of(arrays[0], term.shape[0]), arrays[0].ndim
    if n == 1 and term.ndim <= 2:
        return call(ops.matmul, transposed(marks), piece)
    rows, rest = string.ascii_lowercase[8 : 8 + n], string.ascii_lowercase[3 : 2 + term.ndim]
    subscripts = {"subscripts": f"{rows}v,{rows}{rest}->v{rest}"}
    return make(ops.einsum, [marks, piece], subscripts, term) if max(n, term.ndim) <= 5 else None


@DISPLAY.on(ops.scatter)
def joined_pieces(term: Term) -> Term | None:
    """Pieces that lie side by side are a concatenation or a stack, and any others a sum."""
    indices = term.params["indices"]
    if len(indices) < 2 or len(term.args) > len(indices):
        return None
    boxes = [box_of(index, term.shape) for index in indices]
    for axis, n in enumerate(term.shape if all(boxes) else ()):
        order = sorted(range(len(boxes)), key=lambda i: np.min(boxes[i][axis], initial=n))
        spans = [boxes[i][axis] for i in order]
        whole = all(box[k] == range(size) for box in boxes for k, size in enumerate(term.shape) if k != axis)
        if whole and np.array_equal(np.hstack(spans), range(n)) and len(set(map(type, spans))) == 1:
            pieces = [spread(term.args[i], _shape(boxes[i])) for i in order]
            return make(ops.stack if type(spans[0]) is int else ops.concatenate, pieces, {"axis": axis}, term)
    apart = [
        make(ops.scatter, [x], term.params | {"indices": (i,)}, term) for x, i in zip(term.args, indices)
    ]
    if not all(padded(x) or labelled_rows(x) for x in apart):
        return None
    return functools.reduce(_added, [padded(x) or labelled_rows(x) or x for x in apart])


def _added(a: Term, b: Term) -> Term:
    return call(ops.subtract, a, b.args[0]) if b.is_a(ops.negative) else call(ops.add, a, b)


@DISPLAY.on(ops.scatter)
def padded(term: Term) -> Term | None:
    """One piece among zeros."""
    index, *others = term.params["indices"]
    box = box_of(index, term.shape)
    if others or not box or not math.prod(_shape(box)):
        return None
    piece, spans = term.args[0], [range(x, x + 1) if isinstance(x, int) else x for x in box]
    if piece.is_a(ops.negative):
        return (inside := padded(term.with_args(piece.args))) and call(ops.negative, inside)
    piece = spread(piece, _shape(box))
    if piece.shape == term.shape and all(abs(x.step) == 1 for x in spans):  # so it is reversed
        return call(ops.getitem, piece, index=index)
    if any(x.step != 1 for x in spans):
        return None
    if term.ndim == 2 and piece.ndim == 1:  # a row or a column
        axis = isinstance(box[1], int)
        if piece.size == term.shape[1 - axis] and bare(piece).shape:
            marks = one_hot_of(number(box[axis]), term.shape[axis])
            return call(ops.outer, *((piece, marks) if axis else (marks, piece)))
    if term.ndim == 2 and not piece.ndim:
        marks = call(ops.outer, *[one_hot_of(number(k), n) for k, n in zip(box, term.shape)])
        return rewrite(call(ops.multiply, piece, marks), [NOTATION])
    widths = tuple((x.start, n - x.stop) for x, n in zip(spans, term.shape))
    piece = rewrite(call(ops.reshape, piece, shape=tuple(map(len, spans))), [NOTATION])
    setting = widths if len(set(widths)) > 1 else widths[0] if len(set(widths[0])) > 1 else widths[0][0]
    return make(ops.pad, [piece], {"pad_width": setting}, term)


def _shape(box: list[int | range]) -> tuple[int, ...]:
    return tuple(len(x) for x in box if isinstance(x, range))
