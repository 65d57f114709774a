"""np.einsum: one operation, which is carried out as matrix products, and whose derivatives are einsums."""

import functools
import itertools
import math
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .base import INPUTS, Value, define, implements
from .linalg import matmul
from .reductions import total
from .shape import as_array, broadcast_to, cast, permuted, reshaped

MAX_OPERANDS = 64  # as in NumPy
Labels = tuple[Hashable, ...]  # one for each axis of an operand


def _read_term(term: str) -> Labels:
    before, dots, after = term.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise ValueError(f"np.einsum cannot read the subscripts {term!r}")
    return (*before, *[...] * bool(dots), *after)


@functools.lru_cache(256)
def read(subscripts: str, ndims: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """Each operand's labels and the result's. The axes under "..." are numbered from the right."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = [_read_term(term) for term in inputs.split(",")]
    if len(terms) != len(ndims):
        raise ValueError(f"np.einsum({subscripts!r}) names {len(terms)} operands, but was given {len(ndims)}")
    letters = [label for term in terms for label in term if isinstance(label, str)]
    result = _read_term(output) if arrow else (..., *sorted(c for c in letters if letters.count(c) == 1))

    def spelled_out(term: Labels, extra: int) -> Labels:
        return tuple([x for label in term for x in (range(-extra, 0) if label is ... else [label])])

    extras = [ndim - len(term) + 1 if ... in term else 0 for term, ndim in zip(terms, ndims)]
    terms = [spelled_out(term, extra) for term, extra in zip(terms, extras)]
    for i, (term, ndim) in enumerate(zip(terms, ndims)):
        if len(term) != ndim:
            raise ValueError(
                f"np.einsum({subscripts!r}) names {len(term)} axes of operand {i}, which has {ndim}"
            )
    if max(extras) and ... not in result:
        raise ValueError(f"np.einsum({subscripts!r}) needs '...' in its result too")
    result = spelled_out(result, max(extras))
    if len(set(result)) < len(result) or not set(result) <= {label for term in terms for label in term}:
        raise ValueError(f"each letter in the result of np.einsum({subscripts!r}) must be an operand's, once")
    return terms, result


def _as_subscripts(args: Sequence[Any]) -> tuple[str, Sequence[Value]]:
    """The form `einsum(a, [0, 1], b, [1, 2], [0, 2])`, in letters."""

    def spell(term: Any) -> str:
        return "".join(
            "..." if i is ... else chr(ord("A") + i if i < 26 else ord("a") + i - 26) for i in term
        )

    result = "->" + spell(args[-1]) if len(args) % 2 else ""
    return ",".join(map(spell, args[1::2])) + result, args[:-1:2]


def _alone(
    x: Value, labels: Labels, needed: set[Hashable], sizes: dict[Hashable, int]
) -> tuple[Value, Labels]:
    """Do what concerns one operand only: its diagonals, its broadcast axes and its own sums."""
    while len(set(labels)) < len(labels):
        i, j = next(
            pair for pair in itertools.combinations(range(x.ndim), 2) if labels[pair[0]] == labels[pair[1]]
        )
        if x.shape[i] != x.shape[j]:
            raise ValueError(f"np.einsum cannot take the diagonal {labels[i]!r} of shape {x.shape}")
        x = np.diagonal(x, 0, i, j)
        labels = (*[label for k, label in enumerate(labels) if k not in (i, j)], labels[i])
    summed = tuple([i for i, label in enumerate(labels) if label not in needed or x.shape[i] != sizes[label]])
    if not summed:
        return x, labels
    x = cast(y, x.dtype) if (y := total(x, axis=summed, keepdims=False)).dtype != x.dtype else y
    return x, tuple([label for i, label in enumerate(labels) if i not in summed])


def _contract(
    a: tuple[Value, Labels], b: tuple[Value, Labels], needed: set[Hashable], sizes: dict[Hashable, int]
) -> tuple[Value, Labels]:
    """Two operands as one batch of matrix products."""
    a, b = _alone(*a, needed.union(b[1]), sizes), _alone(*b, needed.union(a[1]), sizes)
    batch = [label for label in a[1] if label in b[1] and label in needed]
    inner = [label for label in a[1] if label in b[1] and label not in needed]
    rows, columns = [x for x in a[1] if x not in b[1]], [x for x in b[1] if x not in a[1]]

    def arranged(operand: tuple[Value, Labels], *groups: list[Hashable]) -> Value:
        x = permuted(operand[0], [operand[1].index(label) for group in groups for label in group])
        return reshaped(x, [math.prod([sizes[label] for label in group]) for group in groups])

    stack = [[label] for label in batch]
    if batch and not (rows or columns):  # matmul is slow on a long batch of 1 by 1 results
        out = arranged(a, *stack, inner) * arranged(b, *stack, inner)
        out = _alone(out, (*batch, None), set(batch), sizes)[0]
    else:
        left, right = [rows] if rows or batch else [], [columns] if columns or batch else []
        out = matmul(arranged(a, *stack, *left, inner), arranged(b, *stack, inner, *right))
    labels = (*batch, *rows, *columns)
    return reshaped(out, [sizes[label] for label in labels]), labels


def _einsum(*arrays: Value, subscripts: str) -> Value:
    terms, result = read(subscripts, tuple([x.ndim for x in arrays]))
    dtype = np.result_type(*[x.dtype for x in arrays])
    sizes: dict[Hashable, int] = {}
    for x, term in zip(arrays, terms):
        for label, n in zip(term, x.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = n
            elif n not in (1, sizes[label]):
                shapes = " and ".join(str(x.shape) for x in arrays)
                axis = f"axis {label!r}" if isinstance(label, str) else "an axis under '...'"
                raise ValueError(
                    f"np.einsum({subscripts!r}) on {shapes}: {axis} is both {sizes[label]} and {n}"
                )
    operands = [(x if x.dtype == dtype else cast(x, dtype), term) for x, term in zip(arrays, terms)]

    def needed_after(pair: Sequence[int]) -> set[Hashable]:
        return set(result).union(*[labels for i, (_, labels) in enumerate(operands) if i not in pair])

    def size_of(pair: Sequence[int]) -> int:
        kept = needed_after(pair).intersection(operands[pair[0]][1] + operands[pair[1]][1])
        return math.prod([sizes[label] for label in kept])

    while len(operands) > 1:  # always the pair with the smallest product, whatever `optimize` says
        i, j = min(itertools.combinations(range(len(operands)), 2), key=size_of) if operands[2:] else (0, 1)
        operands[i] = _contract(operands[i], operands[j], needed_after((i, j)), sizes)
        del operands[j]
    x, labels = _alone(*operands[0], set(result), sizes)
    return permuted(x, [labels.index(label) for label in result])


def spelled(terms: Sequence[Labels], result: Labels) -> str:
    """Subscripts for these labels, with a spare letter for each that is not one."""
    labels = dict.fromkeys(itertools.chain(*terms))
    spare = (c for c in string.ascii_letters if c not in labels)
    letters = {x: x if isinstance(x, str) else next(spare) for x in labels}
    *inputs, output = ["".join([letters[x] for x in term]) for term in (*terms, result)]
    return f"{','.join(inputs)}->{output}"


@functools.lru_cache(256)
def _swapped(subscripts: str, ndims: tuple[int, ...], i: int) -> tuple[str, list[int], list[bool]]:
    """The subscripts that give operand `i`'s gradient, the axes that repeat a label, and those it yields."""
    terms, result = read(subscripts, ndims)
    own = [(x, k) if x in terms[i][:k] else x for k, x in enumerate(terms[i])]
    repeats = [k for k, x in enumerate(own) if x != terms[i][k]]
    others = [result, *terms[:i], *terms[i + 1 :], *[(terms[i][k], own[k]) for k in repeats]]
    found = [any(x in term for term in others) for x in own]
    return spelled(others, tuple(itertools.compress(own, found))), repeats, found


def einsum_rule(i: int, g: Value, out: Value, *arrays: Value, subscripts: str) -> Value:
    """The same einsum, with the result and operand `i` in each other's place."""
    x = arrays[i]
    swapped, repeats, found = _swapped(subscripts, tuple([a.ndim for a in arrays]), i)
    diagonals = [np.eye(x.shape[k], dtype=g.dtype) for k in repeats]
    share = einsum(g, *arrays[:i], *arrays[i + 1 :], *diagonals, subscripts=swapped)
    if share.shape == x.shape:
        return share
    sizes = iter(share.shape)  # along an axis that only `x` has, its gradient is the same throughout
    share = reshaped(share, [next(sizes) if has else 1 for has in found])
    return broadcast_to(share, shape=np.broadcast_shapes(share.shape, x.shape))


einsum = define(
    "einsum",
    _einsum,
    *[functools.partial(einsum_rule, i) for i in range(MAX_OPERANDS)],
    composite=True,
    saves=INPUTS,
)


@implements(np.einsum, view=True)
def _np_einsum(*args: Any, optimize: Any = False, dtype: Any = None) -> Value:
    subscripts, arrays = (args[0], args[1:]) if isinstance(args[0], str) else _as_subscripts(args)
    if len(arrays) > MAX_OPERANDS:
        raise ValueError(f"np.einsum takes up to {MAX_OPERANDS} operands, not {len(arrays)}")
    arrays = [as_array(x) if dtype is None else cast(x, dtype) for x in arrays]
    if len(arrays) == 1:
        [labels], result = read(subscripts, (arrays[0].ndim,))
        if set(labels) == set(result):  # it sums nothing, so it is a view, as a transpose or a diagonal is
            return _einsum(*arrays, subscripts=subscripts)
    return einsum(*arrays, subscripts=subscripts)
