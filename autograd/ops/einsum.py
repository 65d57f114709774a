"""np.einsum: one operation, which is carried out as matrix products, and whose derivatives are einsums."""

import functools
import itertools
import math
import string
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .base import INPUTS, Value, define, implements
from .linalg import matmul
from .reductions import total
from .shape import as_array, broadcast_to, cast, reshape, reshaped, transpose

MAX_OPERANDS = 64  # as in NumPy
Labels = tuple[Hashable, ...]  # one for each axis of an operand
Shape = tuple[int, ...]
Sizes = dict[Hashable, int]  # of each label
Product = Callable[[Value, Value], Value]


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


class _Operand(NamedTuple):
    """An array as it will be after some `moves`, which are planned from its shape alone."""

    labels: Labels
    shape: Shape
    moves: tuple[Callable[[Value], Value], ...] = ()

    def after(self, move: Callable[[Value], Value], labels: Sequence[Hashable], shape: Sequence[int]) -> Self:
        return type(self)(tuple(labels), tuple(shape), (*self.moves, move))

    def moved(self, x: Value) -> Value:
        for move in self.moves:
            x = move(x)
        return x


def _summed(x: Value, axis: tuple[int, ...]) -> Value:
    y = total(x, axis=axis, keepdims=False)
    return y if y.dtype == x.dtype else cast(y, x.dtype)


def _alone(x: _Operand, needed: set[Hashable], sizes: Sizes) -> _Operand:
    """Do what concerns one operand only: its diagonals, its broadcast axes and its own sums."""
    for i, j in itertools.combinations(range(len(x.labels)), 2):
        if x.labels[i] == x.labels[j]:
            if x.shape[i] != x.shape[j]:
                raise ValueError(f"np.einsum cannot take the diagonal {x.labels[i]!r} of shape {x.shape}")
            left = [k for k in range(len(x.labels)) if k not in (i, j)] + [i]
            diagonal = functools.partial(np.diagonal, axis1=i, axis2=j)
            return _alone(
                x.after(diagonal, [x.labels[k] for k in left], [x.shape[k] for k in left]), needed, sizes
            )
    kept = [label for label, n in zip(x.labels, x.shape) if label in needed and n == sizes[label]]
    axis = tuple([i for i, label in enumerate(x.labels) if label not in kept])
    return x.after(functools.partial(_summed, axis=axis), kept, [sizes[k] for k in kept]) if axis else x


def _grouped(x: _Operand, groups: Sequence[Sequence[Hashable]], sizes: Sizes) -> _Operand:
    """With its axes in the order of `groups`, and each group as one."""
    labels = tuple(itertools.chain(*groups))
    if labels != x.labels:
        turn = functools.partial(transpose, axes=tuple(map(x.labels.index, labels)))
        x = x.after(turn, labels, [sizes[label] for label in labels])
    shape = tuple([math.prod([sizes[label] for label in group]) for group in groups])
    return x if shape == x.shape else x.after(functools.partial(reshape, shape=shape), labels, shape)


def _product(a: _Operand, b: _Operand, needed: set[Hashable], sizes: Sizes) -> tuple[Product, _Operand]:
    """Two operands as one batch of matrix products, and what that gives."""
    a, b = _alone(a, needed.union(b.labels), sizes), _alone(b, needed.union(a.labels), sizes)
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows, columns = [x for x in a.labels if x not in b.labels], [x for x in b.labels if x not in a.labels]
    stack, labels = [[label] for label in batch], (*batch, *rows, *columns)
    out = _Operand(labels, tuple([sizes[label] for label in labels]))
    if batch and not (rows or columns):  # matmul is slow on a long batch of 1 by 1 results
        a, b = _grouped(a, [*stack, inner], sizes), _grouped(b, [*stack, inner], sizes)
        return lambda x, y: _summed(a.moved(x) * b.moved(y), (len(batch),)), out
    left, right = [rows] if rows or batch else [], [columns] if columns or batch else []
    a, b = _grouped(a, [*stack, *left, inner], sizes), _grouped(b, [*stack, inner, *right], sizes)
    return lambda x, y: reshaped(matmul(a.moved(x), b.moved(y)), out.shape), out


@functools.lru_cache(256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[tuple[int, int, Product]], _Operand]:
    """The products that merge the operands two by two, and what is left to do to the last."""
    terms, result = read(subscripts, tuple(map(len, shapes)))
    sizes: Sizes = {}
    for shape, term in zip(shapes, terms):
        for label, n in zip(term, shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = n
            elif n not in (1, sizes[label]):
                axis = f"axis {label!r}" if isinstance(label, str) else "an axis under '...'"
                given = " and ".join(map(str, shapes))
                raise ValueError(
                    f"np.einsum({subscripts!r}) on {given}: {axis} is both {sizes[label]} and {n}"
                )
    operands, products = list(map(_Operand, terms, shapes)), []

    def needed_after(pair: Sequence[int]) -> set[Hashable]:
        return set(result).union(*[x.labels for i, x in enumerate(operands) if i not in pair])

    def size_of(pair: Sequence[int]) -> int:
        kept = needed_after(pair).intersection(operands[pair[0]].labels + operands[pair[1]].labels)
        return math.prod([sizes[label] for label in kept])

    while len(operands) > 1:  # always the pair with the smallest product, whatever `optimize` says
        i, j = min(itertools.combinations(range(len(operands)), 2), key=size_of)
        product, operands[i] = _product(operands[i], operands[j], needed_after((i, j)), sizes)
        products.append((i, j, product))
        del operands[j]
    return products, _grouped(_alone(operands[0], set(result), sizes), [[label] for label in result], sizes)


def _einsum(*arrays: Value, subscripts: str) -> Value:
    products, last = _plan(subscripts, tuple([x.shape for x in arrays]))
    dtype = np.result_type(*[x.dtype for x in arrays])
    values = [x if x.dtype == dtype else cast(x, dtype) for x in arrays]
    for i, j, product in products:
        values[i] = product(values[i], values.pop(j))
    return last.moved(values[0])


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
