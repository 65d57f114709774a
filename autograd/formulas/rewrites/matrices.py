"""The identities of products, transposes, inverses, diagonals and traces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from .. import operations as ops
from ..terms import (
    Number,
    Term,
    arithmetic,
    bare,
    call,
    is_number,
    meaning,
    number,
    transposed,
)
from .tables import IDENTITIES


def chain(term: Term) -> list[Term]:
    """The factors of a product of matrices. If it is a vector, they end in one, which is read as a column."""
    if not term.is_a(ops.matmul) or not term.ndim or any(x.ndim > 2 for x in term.args):
        return [term]
    a, b = term.args
    return [*chain(a), *chain(b)] if a.ndim == 2 else [*map(flipped, chain(b)[::-1]), *chain(a)]


def product(factors: Sequence[Term]) -> Term:
    """Their product, with brackets that keep what is computed on the way small."""
    factors = list(factors)
    while len(factors) > 1:
        i = min(
            range(len(factors) - 1), key=lambda i: factors[i].shape[0] * math.prod(factors[i + 1].shape[1:])
        )
        factors[i : i + 2] = [call(ops.matmul, *factors[i : i + 2])]
    return factors[0]


def flipped(matrix: Term) -> Term:
    """The transpose, in its plainest form."""
    if matrix.is_a(ops.transpose):
        return matrix.args[0]
    return transposed_matrix(transposed(matrix)) or transposed(matrix)


def is_symmetric(matrix: Term, depth: int = 3) -> bool:
    """Whether it is by the way that it was made, whatever the values."""
    x = meaning(matrix) if depth else matrix
    depth -= x is not matrix
    if x.ndim != 2 or x.shape[0] != x.shape[1]:
        return not x.shape
    if x.is_a(ops.matmul):
        factors = chain(x)
        return all(_mirrored(a, b, depth) for a, b in zip(factors[: (len(factors) + 1) // 2], factors[::-1]))
    if x.is_a(ops.add, ops.multiply) and _mirrored(x.args[0], x.args[1], depth):
        return True
    if x.is_elementwise or x.is_a(ops.inv, ops.transpose, ops.broadcast_to):
        return all(is_symmetric(arg, depth) for arg in x.args)
    if x.is_a(ops.outer):
        return x.args[0] is x.args[1]
    return x.is_a(ops.eye) or (x.is_a(ops.diag) and not x.params["k"])


def _mirrored(a: Term, b: Term, depth: int) -> bool:
    if a is b:
        return is_symmetric(a, depth)
    return a.ndim == 2 and any(x.is_a(ops.transpose) and x.args[0] is y for x, y in ((a, b), (b, a)))


@IDENTITIES.on(ops.transpose)
def transposed_matrix(term: Term) -> Term | None:
    """(A @ B).T is B.T @ A.T, and the transpose of a symmetric matrix is itself."""
    x = term.args[0]
    if term.ndim != 2:
        swaps = term.params["axes"] == (*range(term.ndim - 2), term.ndim - 1, term.ndim - 2)
        if swaps and x.is_a(ops.matmul) and all(arg.ndim == term.ndim for arg in x.args):
            turned = [call(ops.transpose, arg, **term.params) for arg in x.args[::-1]]
            return call(ops.matmul, *turned) if any(arg.is_a(ops.transpose) for arg in x.args) else None
        return None
    if is_symmetric(x):
        return x
    if x.is_a(ops.outer):
        return call(ops.outer, *x.args[::-1])
    if x.is_a(ops.reshape) and x.args[0].ndim == 1 and 1 in x.shape:
        return call(ops.reshape, x.args[0], shape=term.shape)
    if len(factors := chain(x)) > 1:
        return product([flipped(factor) for factor in factors[::-1]])
    if x.is_elementwise and all(arg.ndim != 1 for arg in x.args):
        inside = x.with_args(flipped(arg) if arg.ndim else arg for arg in x.args)
        return inside if inside.length < term.length else None
    return None


@IDENTITIES.on(ops.inv)
def inverse(term: Term) -> Term | None:
    x = term.args[0]
    if x.is_a(ops.transpose) and x.ndim == 2:
        return transposed(call(ops.inv, x.args[0]))
    return x.args[0] if x.is_a(ops.inv) else None


def _inverted(matrix: Term) -> Term | None:
    """What it is the inverse of."""
    if matrix.is_a(ops.transpose) and matrix.args[0].is_a(ops.inv):
        return flipped(matrix.args[0].args[0])
    return matrix.args[0] if matrix.is_a(ops.inv) else None


@IDENTITIES.on(ops.matmul)
def product_with_number(term: Term) -> Term | None:
    """A matrix product with nothing to add up, one side of which is a number throughout, only scales."""
    if any(x.ndim != 2 for x in term.args) or term.args[0].shape[1] != 1:
        return None
    a, b = map(bare, term.args)
    return None if a.shape and b.shape else arithmetic(ops.multiply, a, b)


@IDENTITIES.on(ops.matmul)
def chain_of_factors(term: Term) -> Term | None:
    """Neighbours that make something simpler are merged, and the rest get their brackets in one way."""
    factors = chain(term)
    for i, (a, b) in enumerate(itertools.pairwise(factors)):
        if merged := _merged(a, b):
            return product([*factors[:i], merged, *factors[i + 2 :]])
    for i, factor in enumerate(factors):
        if x := _inverted(factor):  # beside what it inverts, which may be a product itself
            inside, n = chain(x), len(chain(x))
            for start in (i, i - n):
                if start >= 0 and factors[start : start + n + 1] in ([factor, *inside], [*inside, factor]):
                    return product(
                        factors[:start] + factors[start + n + 1 :] or [call(ops.eye, n=x.shape[0])]
                    )
    return None if (new := product(factors)) is term else new


def _merged(a: Term, b: Term) -> Term | None:
    if a.is_a(ops.eye) or b.is_a(ops.eye):
        return x if (x := b if a.is_a(ops.eye) else a).dtype.kind == "f" else None
    if b.is_a(ops.diag) and b.args[0].is_a(ops.one_hot) and not b.params["k"]:  # as for one eigenvalue
        return call(ops.outer, call(ops.matmul, a, b.args[0]), b.args[0])
    if b.is_a(ops.one_hot) and b.ndim == 1 and isinstance(k := b.args[0], Number) and a.dtype.kind == "f":
        x, index = (a.args[0], (int(k.value),)) if a.is_a(ops.transpose) else (a, (slice(None), int(k.value)))
        return call(ops.getitem, x, index=index)
    if b.is_a(ops.outer):
        return call(ops.outer, call(ops.matmul, a, b.args[0]), b.args[1])
    if a.is_a(ops.outer) and b.ndim == 2:
        return call(ops.outer, a.args[0], call(ops.matmul, flipped(b), a.args[1]))
    if b.is_a(ops.solve) and b.args[0] is a:
        return b.args[1]
    if b.ndim == 2:
        return _of_columns(a, b)
    if a.is_a(ops.outer):
        return call(ops.multiply, call(ops.matmul, a.args[1], b), a.args[0])
    if a.is_a(ops.diag) and not a.params["k"]:
        return call(ops.multiply, a.args[0], b)
    if is_number(bare(b), 1) and a.dtype.kind == "f":
        x, axis = (a.args[0], 0) if a.is_a(ops.transpose) else (a, 1)
        return call(ops.sum, x, axis=(axis,), keepdims=False)
    return call(ops.solve, inside, b) if (inside := _inverted(a)) else None


def _vector(matrix: Term, axis: int) -> Term | None:
    """The vector of which it is the one column, along axis 0, or the one row."""
    if matrix.ndim != 2 or matrix.shape[1 - axis] != 1:
        return None
    if matrix.is_a(ops.transpose):
        return _vector(matrix.args[0], 1 - axis)
    if matrix.is_a(ops.solve) and not axis and (b := _vector(matrix.args[1], 0)):
        return call(ops.solve, matrix.args[0], b)
    return matrix.args[0] if matrix.is_a(ops.reshape) and matrix.args[0].ndim == 1 else None


def _of_columns(a: Term, b: Term) -> Term | None:
    column, row = _vector(a, 0), _vector(b, 1)
    return call(ops.outer, column, row) if column and row else None


@IDENTITIES.on(ops.solve)
def solved(term: Term) -> Term | None:
    a, b = term.args
    if b.is_a(ops.eye):
        return call(ops.inv, a)
    first, *rest = chain(b)
    return product(rest) if rest and first is a else None


@IDENTITIES.on(ops.multiply)
def outer_product(term: Term) -> Term | None:
    column, other = term.args
    row = other if other.ndim == 1 else _vector(other, 1)
    return call(ops.outer, x, row) if row and (x := _vector(column, 0)) and x.size > 1 < row.size else None


@IDENTITIES.on(ops.outer)
def outer_with_number(term: Term) -> Term | None:
    """With one number throughout on one side, it only repeats the other."""
    a, b = term.args
    if not bare(a).shape:
        return arithmetic(ops.multiply, bare(a), b)
    return (
        None if bare(b).shape else arithmetic(ops.multiply, bare(b), call(ops.reshape, a, shape=(a.size, 1)))
    )


@IDENTITIES.on(ops.multiply, ops.sum)
def on_the_identity(term: Term) -> Term | None:
    """eye * v is diag(v), whose rows add up to v."""
    if term.is_a(ops.sum):
        x, one_axis = term.args[0], term.ndim == 1
        return (
            x.args[0] if one_axis and x.is_a(ops.diag) and not x.params["k"] and x.dtype.kind == "f" else None
        )
    for a, b in (term.args, term.args[::-1]):
        v = b if b.ndim == 1 else _vector(b, 0) or _vector(b, 1)
        if a.is_a(ops.eye) and v and v.shape == a.shape[:1] and v.dtype.kind == "f":
            return call(ops.diag, v, k=0)
    return None


@IDENTITIES.on(ops.diag)
def constant_diagonal(term: Term) -> Term | None:
    if (x := bare(term.args[0])).shape or term.params["k"]:
        return None
    return call(ops.multiply, x, call(ops.eye, n=term.shape[0]))


def is_main_diagonal(term: Term) -> bool:
    return term.is_a(ops.diagonal) and term.ndim == 1 and not term.params.get("offset")


@IDENTITIES.on(ops.diagonal, ops.trace)
def known_diagonal(term: Term) -> Term | None:
    x = term.args[0]
    if not (term.is_a(ops.trace) or is_main_diagonal(term)):
        return None
    if x.is_a(ops.transpose):
        return term.with_args(x.args)
    if x.is_a(ops.outer) and x.shape[0] == x.shape[1]:
        return call(ops.matmul if term.is_a(ops.trace) else ops.multiply, *x.args)
    if x.is_a(ops.eye):
        return number(float(x.shape[0] if term.is_a(ops.trace) else 1))
    if x.is_a(ops.diag) and not x.params["k"]:
        return call(ops.sum, x.args[0], axis=(0,), keepdims=False) if term.is_a(ops.trace) else x.args[0]
    return None


@IDENTITIES.on(ops.sum)
def sum_as_trace(term: Term) -> Term | None:
    """sum(eye * A) is trace(A), and sum(outer(a, b) * A) is a @ A @ b."""
    x = term.args[0]
    if term.shape or not x.is_a(ops.multiply) or any(arg.shape != x.shape for arg in x.args):
        return None
    for a, b in (x.args, x.args[::-1]):
        if a.is_a(ops.eye) and b.dtype.kind == "f":
            return call(ops.trace, b)
        if a.is_a(ops.outer):
            return call(ops.matmul, a.args[0], call(ops.matmul, b, a.args[1]))
    return None
