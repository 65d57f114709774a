"""Formulas as a textbook writes them. These are for reading: `source()` keeps the quick and stable forms."""

from __future__ import annotations

import math
from collections.abc import Container

from . import operations as ops
from .constants import familiar_number
from .forward import Forward
from .rewrites import DISPLAY, NOTATION, rewrite
from .rewrites.matrices import flipped
from .rewrites.notation import unflattened
from .symbolic import on_blanks, plain_twin, traced, unguarded
from .terms import (
    Number,
    Size,
    Symbol,
    Term,
    call,
    is_number,
    make,
    meaning,
    number,
    spread,
    substitute,
    transposed,
)

ALL = slice(None)
MAX_SPELLED_LOSS = 16  # names, numbers and operations in a log loss that is worth spelling out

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


def readable(term: Term, written: Container[Term]) -> Term:
    """`term` in its plainest words and numbers."""
    return substitute(displayed(term, written), _familiar)


def displayed(term: Term, written: Container[Term] = (), own: bool = False) -> Term:
    """Of the parts that the user has `written`, which are their `own`, few are put another way."""
    own = own or term in written
    term = term.with_args(displayed(x, written, own) for x in term.args)
    found = None if own and not _is_the_engines(term) else DISPLAY.apply(term)
    return displayed(spread(found, term.shape), written, own) if found else term


def _is_the_engines(term: Term) -> bool:
    """Whether it may stand for something else in the user's code, as a layer's reshape of its bias does."""
    is_bias = term.is_a(ops.reshape) and term.args[0].ndim == 1 and term.ndim > 2
    return is_bias or term.op in NEVER_WRITTEN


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


@DISPLAY.on(ops.matmul, ops.add)
def no_brackets(term: Term) -> Term | None:
    a, b = term.args
    if term.is_a(ops.add):
        in_sum = b.is_a(ops.add, ops.subtract) and all(x.dtype.kind == "f" for x in b.args)
        return call(b.op, call(ops.add, a, b.args[0]), b.args[1]) if in_sum else None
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


@DISPLAY.on(ops.mean)
def variance(term: Term) -> Term | None:
    x = term.args[0]
    if not (x.is_a(ops.power) and is_number(x.args[1], 2) and x.args[0].is_a(ops.subtract)):
        return None
    x, centre = x.args[0].args
    if x.shape != term.args[0].shape or centre is not call(ops.mean, x, **term.params | {"keepdims": True}):
        return None
    return make(ops.var, [x], term.params | {"ddof": 0}, term)


@DISPLAY.on(ops.sum, ops.matmul)
def over_leading_axes(term: Term) -> Term | None:
    """The gradients of a layer that runs the leading axes together add up over those."""
    x = term.args[0]
    if term.is_a(ops.sum):
        if not (whole := unflattened(x)) or term.params != {"axis": (0,), "keepdims": False}:
            return None
        return call(ops.sum, whole, axis=tuple(range(whole.ndim - 1)), keepdims=False)
    a, b = x.args[0] if x.is_a(ops.transpose) else x, unflattened(term.args[1])
    if a is x or a.ndim != 2 or not b or b.ndim > 5:
        return None
    rows = "ijkl"[: b.ndim - 1]
    a = rewrite(call(ops.reshape, a, shape=(*b.shape[:-1], a.shape[1])), [NOTATION])
    return make(ops.einsum, [a, b], {"subscripts": f"{rows}p,{rows}q->pq"}, term)
