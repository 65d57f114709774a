"""Einsums that are something plainer."""

from __future__ import annotations

import itertools

from .. import operations as ops
from ..terms import Term, bare, call, transposed
from .tables import IDENTITIES

Operand = tuple[str, Term]  # with its labels


def _read(term: Term) -> tuple[list[Operand], str]:
    """The operands and the result's labels; no operands if there is a diagonal, a broadcast or an integer."""
    inputs, arrow, result = term.params["subscripts"].replace(" ", "").partition("->")
    operands = list(zip(inputs.split(","), term.args))
    sizes = {pair for labels, x in operands for pair in zip(labels, x.shape)}
    plain = arrow and "." not in inputs and len(sizes) == len(dict(sizes))
    plain = plain and all(len(set(labels)) == x.ndim and x.dtype.kind == "f" for labels, x in operands)
    return operands if plain else [], result


def _einsum(operands: list[Operand], result: str) -> Term:
    labels, arrays = zip(*operands)
    return call(ops.einsum, *arrays, subscripts=f"{','.join(labels)}->{result}")


@IDENTITIES.on(ops.einsum)
def factor_of_einsum(term: Term) -> Term | None:
    """An operand that is one number throughout stands outside, and so do two that make a number."""
    operands, result = _read(term)
    for n in (1, 2):
        for chosen in itertools.combinations(range(len(operands)), n) if n < len(operands) else ():
            part, rest = (
                [x for i, x in enumerate(operands) if (i in chosen) == side] for side in (True, False)
            )
            own, others = (set("".join(labels for labels, _ in side)) for side in (part, rest))
            if n == 1 and not (x := bare(part[0][1])).shape and own <= others:
                return call(ops.multiply, x, _einsum(rest, result))
            if n == 2 and own.isdisjoint({*others, *result}):
                return call(ops.multiply, _einsum(part, ""), _einsum(rest, result))
    return None


@IDENTITIES.on(ops.einsum)
def blocks_of_identity(term: Term) -> Term | None:
    """An identity matrix that is cut into blocks is the product of two smaller ones."""
    operands, result = _read(term)
    for i, (labels, x) in enumerate(operands):
        if x.is_a(ops.reshape) and x.args[0].is_a(ops.eye) and x.ndim == 4 and x.shape[:2] == x.shape[2:]:
            eyes = [(labels[k::2], call(ops.eye, n=x.shape[k])) for k in (0, 1)]
            return _einsum([*operands[:i], *eyes, *operands[i + 1 :]], result)
    return None


@IDENTITIES.on(ops.einsum)
def einsum_as_product(term: Term) -> Term | None:
    """An einsum of one array is a sum or a transpose, and one of two vectors or matrices a product."""
    operands, result = _read(term)
    if len(operands) == 2 and operands[0][0] == operands[1][0] and operands[0][1].ndim <= 2:
        operands = [(operands[0][0], call(ops.multiply, *term.args))]
    if len(operands) == 1:
        [(labels, x)] = operands
        x = call(ops.sum, x, axis=tuple(i for i, c in enumerate(labels) if c not in result), keepdims=False)
        return call(ops.transpose, x, axes=tuple(map([c for c in labels if c in result].index, result)))
    if len(operands) != 2 or any(x.ndim not in (1, 2) for x in term.args):
        return None
    for (left, a), (right, b) in itertools.permutations(operands):
        if a.ndim == b.ndim == 1 and left + right == result:
            return call(ops.outer, a, b)
        if (
            len(shared := set(left) & set(right)) == 1
            and (left + right).replace(k := min(shared), "") == result
        ):
            return call(
                ops.matmul, a if left[-1] == k else transposed(a), b if right[0] == k else transposed(b)
            )
    return None
