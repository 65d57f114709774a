"""Rewrites that only put a step in the words that a person would use."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.indexing import ARRAY, Index
from .. import operations as ops
from ..terms import (
    Number,
    Term,
    arithmetic,
    bare,
    call,
    is_number,
    make,
    number,
    spread,
)
from .tables import IDENTITIES, NOTATION

ALL = slice(None)
BACKWARDS = (slice(None, None, -1),)


@NOTATION.on("elementwise", ops.broadcast_to)
def implicit_broadcast(term: Term) -> Term | None:
    """An elementwise step broadcasts by itself, so the broadcast can move outside it."""
    if term.is_a(ops.broadcast_to) and term.args[0].shape == term.shape:
        return term.args[0]
    if any(x.is_a(ops.broadcast_to) for x in term.args):
        return term.with_args(map(bare, term.args))
    new = term.with_args(x.args[0] if is_padded(x) else x for x in term.args)
    return new if new is not term and new.shape == term.shape else None


def is_padded(x: Term) -> bool:
    return x.is_a(ops.reshape) and x.shape == (1,) * (x.ndim - x.args[0].ndim) + x.args[0].shape


@NOTATION.on(ops.reshape, ops.transpose, ops.getitem)
def moved_number(term: Term) -> Term | None:
    """Wherever the entries of a constant array go, they stay what they were."""
    if not (x := bare(term.args[0])).shape:
        # How many entries a mask picks is not known from shapes.
        return None if any(index.dtype == bool for index in term.args[1:]) else x
    return None


@IDENTITIES.on(ops.getitem)
def put_and_taken(term: Term) -> Term | None:
    """What was put at one place is what is found there."""
    x, index = term.args[0], term.params["index"]
    if x.is_a(ops.scatter) and len(x.args) == len(term.args) == 1:
        return x.args[0] if x.params["indices"] == (index,) else None
    if x.is_a(ops.stack) and index and type(index[-1]) is int and index[:-1] == (ALL,) * x.params["axis"]:
        return piece if (piece := x.args[index[-1]]).dtype == x.dtype else None
    if x.is_a(ops.setitem) and len(term.args) == 1 and len(x.args) == 2:
        taken, put = box_of(index, x.shape), box_of(x.params["index"], x.shape)
        if taken and put and any(np.intersect1d(a, b).size == 0 for a, b in zip(taken, put)):
            return term.with_args(x.args[:1])
    if x.is_a(ops.concatenate) and len(term.args) == 1:
        axis = x.params["axis"]
        edges = itertools.pairwise(itertools.accumulate((part.shape[axis] for part in x.args), initial=0))
        found = [part for part, span in zip(x.args, edges) if index == (*[ALL] * axis, slice(*span))]
        return found[0] if found and found[0].dtype == x.dtype else None
    if x.is_a(ops.one_hot) and isinstance(k := x.args[0], Number) and list(map(type, index)) == [int]:
        return number(float(k.value == index[0] % x.size))
    return None


@NOTATION.on(ops.positive, ops.negative, ops.add, ops.subtract, ops.multiply, ops.divide, ops.power)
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


@NOTATION.on(ops.astype, ops.truncate, ops.not_equal)
def needless_cast(term: Term) -> Term | None:
    x = term.args[0]
    if term.is_a(ops.not_equal):
        return x if x.dtype == bool and is_number(term.args[1], 0) else None
    if isinstance(x, Number):
        return number(term.dtype.type(x.value))
    return x if x.dtype == term.dtype or x.dtype.kind == term.dtype.kind == "f" else None


@NOTATION.on(ops.ratio, ops.square, ops.reciprocal, ops.full_like, ops.constant, ops.discrete, ops.usually)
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
    return term.args[0] if term.is_a(ops.constant, ops.discrete, ops.usually) else None


@NOTATION.on(ops.reshape, ops.transpose, ops.getitem, ops.sum, ops.mean)
def needless_move(term: Term) -> Term | None:
    x = term.args[0]
    if term.is_a(ops.transpose):
        axes = term.params["axes"]
        if x.is_a(ops.transpose):
            return call(ops.transpose, x.args[0], axes=tuple(x.params["axes"][i] for i in axes))
        return x if axes == tuple(range(x.ndim)) else None
    if term.is_a(ops.getitem):
        forwards = (
            part is ... or (isinstance(part, slice) and not part.step) for part in term.params["index"]
        )
        whole = term.shape == x.shape and all(forwards)
        if (
            x.is_a(ops.getitem)
            and x.args[0].ndim == 1
            and x.params["index"] == term.params["index"] == BACKWARDS
        ):
            return x.args[0]
        return x if whole else None
    if term.shape == x.shape and (term.is_a(ops.reshape) or x.dtype.kind == "f"):
        return x
    if term.is_a(ops.reshape) and x.is_a(ops.reshape):
        return call(ops.reshape, x.args[0], shape=term.shape)
    if term.is_a(ops.reshape) and x.is_a(ops.sum, ops.mean):
        longer = tuple(i for i in x.params["axis"] if x.args[0].shape[i] != 1)
        for axis, keepdims in itertools.product((x.params["axis"], longer), (True, False)):
            if (other := call(x.op, *x.args, axis=axis, keepdims=keepdims)).shape == term.shape:
                return other
    return None


@NOTATION.on(ops.sum, ops.any)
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


@NOTATION.on(ops.concatenate, ops.reshape)
def stacked(term: Term) -> Term | None:
    """A concatenation of pieces with a new axis is a stack, as is one that is cut into its pieces again."""
    if term.is_a(ops.reshape):
        x = term.args[0]
        whole = x.is_a(ops.concatenate) and not x.params["axis"] and term.shape[:1] == (len(x.args),)
        fits = whole and all(piece.shape == term.shape[1:] for piece in x.args)
        return make(ops.stack, x.args, x.params, term) if fits else None
    axis = term.params["axis"]
    shape = term.shape[:axis] + term.shape[axis + 1 :]
    pieces = [x.args[0] for x in term.args if x.is_a(ops.reshape, ops.broadcast_to) and x.shape[axis] == 1]
    if len(pieces) == len(term.args) and all(x.shape == shape for x in pieces):
        in_place = all(x.is_a(ops.reshape) or not axis for x in term.args)
        return make(ops.stack, pieces, term.params, term) if in_place else None
    return None


@NOTATION.on(ops.reshape, ops.getitem)
def unstacked(term: Term) -> Term | None:
    """A slice that loses its axis is an index, and so is one row's stretch of rows that were run together."""
    x = term.args[0]
    piece = x if term.is_a(ops.reshape) else term
    if not piece.is_a(ops.getitem) or len(piece.args) > 1:
        return None
    *before, last = piece.params["index"] or [None]
    if any(part != ALL for part in before) or not isinstance(last, slice) or last.step is not None:
        return None
    if last.start is None or last.start < 0:
        return None
    axis, whole = len(before), piece.args[0]
    if piece is x:
        lost = x.shape[axis] == 1 and term.shape == x.shape[:axis] + x.shape[axis + 1 :]
        return call(ops.getitem, whole, index=(*before, last.start)) if lost else None
    if not axis and term.size and whole.is_a(ops.reshape) and whole.args[0].shape[1:] == term.shape:
        row, rest = divmod(last.start, term.shape[0])
        return None if rest else call(ops.getitem, whole.args[0], index=(row,))
    return None


@NOTATION.on(ops.reshape)
def solved_for_a_vector(term: Term) -> Term | None:
    x = term.args[0]
    if x.is_a(ops.solve) and x.ndim == 2 and term.shape == x.shape[:1]:
        return call(ops.solve, x.args[0], call(ops.reshape, x.args[1], shape=term.shape))
    return None


def unflattened(rows: Term) -> Term | None:
    """A matrix that was made by running leading axes together, with these apart again."""
    if not rows.is_a(ops.reshape) or rows.ndim != 2:
        return None
    x, (m, n) = rows.args[0], rows.shape
    k = next((k for k in range(1, x.ndim) if math.prod(x.shape[:k]) == m), 0)
    return None if k < 2 else x if k == x.ndim - 1 else call(ops.reshape, x, shape=(*x.shape[:k], n))


@NOTATION.on(ops.reshape)
def rows_in_place(term: Term) -> Term | None:
    """A layer that runs the leading axes together, and parts them afterwards, is x @ W.T + b as it is."""

    def lifted(rows: Term) -> Term | None:
        if rows.is_a(ops.reshape):
            return unflattened(rows)
        on_rows = rows.is_a(ops.matmul) or (rows.is_elementwise and all(x.ndim < 2 for x in rows.args[1:]))
        inside = lifted(rows.args[0]) if rows.ndim == 2 and on_rows and rows.args[0].ndim == 2 else None
        return inside and make(rows.op, [inside, *rows.args[1:]], rows.params)

    whole = None if term.args[0].is_a(ops.reshape) else lifted(term.args[0])
    return whole and call(ops.reshape, whole, shape=term.shape)


@NOTATION.on(ops.scatter)
def on_the_diagonal(term: Term) -> Term | None:
    (index, *others), (piece, *places) = term.params["indices"], term.args
    if others or index not in ((ARRAY, ARRAY), (..., ARRAY, ARRAY))[term.ndim > 2 :] or term.ndim < 2:
        return None
    n = term.shape[-1]
    if term.shape[-2] != n or any(x is not call(ops.arange, n=n) for x in places):
        return None
    if term.ndim == 2:
        return call(ops.diag, spread(piece, (n,)), k=0)
    rows = bare(piece)
    rows = call(ops.reshape, rows, shape=(*rows.shape, 1)) if rows.shape else rows
    return call(ops.multiply, rows, call(ops.eye, n=n))


@NOTATION.on(ops.getitem)
def repeated_entries(term: Term) -> Term | None:
    x, *arrays = term.args
    axis = repeated_axis(term.params["index"], arrays, x.shape)
    return None if axis is None else call(ops.repeat, x, repeats=arrays[0].params["repeats"], axis=axis)


def repeated_axis(index: Index, arrays: Sequence[Term], shape: tuple[int, ...]) -> int | None:
    """The axis along which this index takes each entry several times in a row."""
    axis = len(index) - 1
    if index != (*[ALL] * axis, ARRAY) or not arrays[0].is_a(ops.repeat):
        return None
    return axis if arrays[0].args[0] is call(ops.arange, n=shape[axis]) else None


@NOTATION.on(ops.where)
def triangle(term: Term) -> Term | None:
    mask, a, b = term.args
    x = b if (upper := is_number(a, 0)) else a
    if mask.is_a(ops.tri) and (upper or is_number(b, 0)) and x.shape[-2:] == mask.shape:
        return call(ops.triu if upper else ops.tril, x, k=mask.params["k"] + upper)
    return None


@NOTATION.on(ops.tril, ops.triu)
def triangle_twice(term: Term) -> Term | None:
    x = term.args[0]
    return x if x.op is term.op and x.params == term.params else None


@IDENTITIES.on(ops.getitem, ops.scatter)
def new_axes_as_reshape(term: Term) -> Term | None:
    """`x[:, None]` and its derivative move nothing."""
    index, *others = term.params["indices"] if term.is_a(ops.scatter) else [term.params["index"]]
    if others or term.args[0].size != term.size or any(x not in (None, ..., ALL) for x in index):
        return None
    return call(ops.reshape, term.args[0], shape=term.shape)


def box_of(index: Index, shape: tuple[int, ...]) -> list[int | range]:
    """The positions along each axis that an index of numbers and slices picks; nothing for any other."""
    parts: list[Any] = list(index if ... in index else (*index, ...))
    at = parts.index(...)
    parts[at : at + 1] = [ALL] * (len(shape) - len(parts) + 1)
    if not all(isinstance(x, slice | int | np.integer) and not isinstance(x, bool) for x in parts):
        return []
    return [range(n)[x] for x, n in zip(parts, shape)]
