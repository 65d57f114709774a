"""Formulas as a textbook writes them. These are for reading: `source()` keeps the quick and stable forms."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Container
from typing import Any

import numpy as np

from ..ops import indexing
from ..program.rewriting import Rewrites
from . import operations as ops
from .constants import familiar_number
from .forward import Forward
from .rewrites import NOTATION, rewrite
from .rewrites.matrices import flipped
from .rewrites.notation import repeated_axis
from .rewrites.picks import marks_of, one_hot_of
from .symbolic import on_blanks, plain_twin, traced, unguarded
from .terms import (
    Number,
    Size,
    Symbol,
    Term,
    bare,
    call,
    make,
    meaning,
    number,
    spread,
    substitute,
    transposed,
)

ALL = slice(None)
MAX_SPELLED_LOSS = 16  # names, numbers and operations in a log loss that is worth spelling out

# The operations that stand for something else in the user's code, and the sums that their signs leave.
NEVER_WRITTEN = (
    ops.outwards,
    ops.gap,
    ops.masked_softmax,
    ops.log_loss,
    ops.logit_loss,
    ops.class_loss,
    ops.scatter,
    ops.sum,
    ops.mean,
)
DISPLAY: Rewrites[Term] = Rewrites()


def readable(term: Term, written: Container[Term]) -> Term:
    """`term` in its plainest words and numbers."""
    return substitute(displayed(term, written), _familiar)


def displayed(term: Term, written: Container[Term] = (), own: bool = False) -> Term:
    """Of the parts that the user has `written`, which are their `own`, few are put another way."""
    own = own or term in written
    term = term.with_args(displayed(x, written, own) for x in term.args)
    found = None if own and term.op not in NEVER_WRITTEN else DISPLAY.apply(term)
    return displayed(spread(found, term.shape), written, own) if found else term


def _familiar(term: Term) -> Term | None:
    if term.is_a(ops.multiply) and isinstance(term.args[0], Number) and (c := _familiar(term.args[0])):
        is_divisor = c.is_a(ops.divide) and c.args[0] is number(1)
        return call(ops.divide, substitute(term.args[1], _familiar), c.args[1]) if is_divisor else None
    return familiar_number(term.value) if isinstance(term, Number) and type(term.value) is float else None


def forward_lines(forward: Forward) -> dict[Symbol, Term]:
    lines = {x: meaning(x) for x in forward.lines}
    if forward.mean and (m := forward.sizes.m):
        scalings = {meaning(forward.terms[node]) for node in forward.mean.scalings}
        lines = {x: _with_m(term, m, scalings) for x, term in lines.items()}
    return lines


def _with_m(term: Term, m: Size, scalings: Container[Term]) -> Term:
    """-0.01 * sum(x) is -sum(x) / m, where m is 100 and this is one of the `scalings` that make the mean."""
    new = term.with_args(_with_m(x, m, scalings) for x in term.args)
    if term not in scalings or not term.is_a(ops.multiply, ops.divide):
        return new
    x, by = new.args[::-1] if isinstance(new.args[0], Number) else new.args
    if isinstance(by, Number):
        divisor = by.value if term.is_a(ops.divide) else 1 / by.value
        for times in (1, 2):
            if math.isclose(abs(divisor), times * m.value, rel_tol=1e-15):
                top = x if divisor > 0 else call(ops.negative, x)
                return call(ops.divide, top, m if times == 1 else call(ops.multiply, number(2), m))
    return new


@DISPLAY.on(ops.log_loss, ops.logit_loss, ops.class_loss)
def spelled_loss(term: Term) -> Term | None:
    a, y = term.args
    if term.is_a(ops.class_loss):
        terms = call(ops.multiply, y, call(ops.log, call(ops.softmax, a, **term.params)))
        return call(ops.negative, call(ops.sum, terms, **term.params, keepdims=False))
    if term.length > MAX_SPELLED_LOSS:
        return None
    a = a if term.is_a(ops.log_loss) else call(ops.sigmoid, a)
    return on_blanks(lambda args: traced(ops.log_loss.forward, args, {}), [a, y], unguarded)


@DISPLAY.on(ops.outwards, ops.gap, ops.masked_softmax)
def without_care(term: Term) -> Term | None:
    return plain_twin(term)


@DISPLAY.on(ops.sum, ops.mean)
def sign_first(term: Term) -> Term | None:
    x = term.args[0]
    return call(ops.negative, term.with_args(x.args)) if x.is_a(ops.negative) else None


@DISPLAY.on("elementwise")
def one_number(term: Term) -> Term | None:
    """A sum over all axes broadcasts without `keepdims`."""
    args = [
        call(x.op, *x.args, **x.params | {"keepdims": False})
        if x.is_a(ops.sum, ops.mean, ops.var, ops.std) and len(x.params["axis"]) == x.ndim == x.args[0].ndim
        else x
        for x in term.args
    ]
    return new if (new := term.with_args(args)) is not term and new.shape == term.shape else None


@DISPLAY.on(ops.matmul, ops.add, ops.subtract)
def one_transpose(term: Term) -> Term | None:
    """A.T @ B.T @ C.T is (C @ B @ A).T."""
    turned = transposed(flipped(term)) if term.ndim == 2 else term
    return turned if turned.length < term.length - 1 else None


@DISPLAY.on(ops.matmul)
def no_brackets(term: Term) -> Term | None:
    a, b = term.args
    if b.is_a(ops.matmul) and a.ndim <= b.args[0].ndim == 2 >= b.args[1].ndim:
        return call(ops.matmul, call(ops.matmul, a, b.args[0]), b.args[1])
    return None


@DISPLAY.on(ops.power)
def power_of_root(term: Term) -> Term | None:
    x, n = term.args
    if not x.is_a(ops.sqrt) or not isinstance(n, Number):
        return None
    return x.args[0] if n.value == 2 else call(ops.power, x.args[0], number(n.value / 2))


@DISPLAY.on(ops.getitem)
def whole_axes(term: Term) -> Term | None:
    index = term.params["index"]
    if not all(isinstance(part, slice) for part in index):
        return None
    plain = tuple(
        part if part.step else slice(part.start or None, None if part.stop == n else part.stop)
        for part, n in zip(index, term.args[0].shape)
    )
    return None if plain == index else make(ops.getitem, term.args, {"index": plain}, term)


@DISPLAY.on(ops.reshape, ops.broadcast_to)
def reshape_as_index(term: Term) -> Term | None:
    """Axes of length 1 come and go by `x[:, None]` and `x[:, 0]`."""
    x = term.args[0]
    if not (x.size and x.shape) or [n for n in x.shape if n != 1] != [n for n in term.shape if n != 1]:
        return None
    old, new = list(x.shape), list(term.shape)
    index: list[object] = []
    while old or new:
        if old[:1] == new[:1]:
            index.append(ALL)
            del old[0], new[0]
        else:
            index.append(None if new[:1] == [1] else 0)
            del (new if new[:1] == [1] else old)[0]
    while index[-1:] == [ALL]:
        index.pop()
    return make(ops.getitem, [x], {"index": tuple(index)}, term) if index else x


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
    boxes = [_box(index, term.shape) for index in indices]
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
    return functools.reduce(_added, map(displayed, apart))


def _added(a: Term, b: Term) -> Term:
    return call(ops.subtract, a, b.args[0]) if b.is_a(ops.negative) else call(ops.add, a, b)


@DISPLAY.on(ops.scatter)
def padded(term: Term) -> Term | None:
    """One piece among zeros."""
    index, *others = term.params["indices"]
    box = _box(index, term.shape)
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


def _box(index: indexing.Index, shape: tuple[int, ...]) -> list[int | range]:
    """The positions along each axis that an index of numbers and slices picks; nothing for any other."""
    parts: list[Any] = list(index if ... in index else (*index, ...))
    at = parts.index(...)
    parts[at : at + 1] = [ALL] * (len(shape) - len(parts) + 1)
    if not all(isinstance(x, slice | int | np.integer) and not isinstance(x, bool) for x in parts):
        return []
    return [range(n)[x] for x, n in zip(parts, shape)]


def _shape(box: list[int | range]) -> tuple[int, ...]:
    return tuple(len(x) for x in box if isinstance(x, range))
