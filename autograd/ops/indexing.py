"""Reading entries by index, and its derivative: adding them back where they came from."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..fast import kernels
from ..lazy import Share
from .base import Recorder, Value, define, recorder_among

# An index is a setting, but the arrays in it are inputs. ARRAY marks their places.
ARRAY = "array"
Index = tuple[Any, ...]
_PLAIN_BOUNDS = frozenset({int, type(None)})
PLENTY = 2**20  # entries in the pieces of one gradient, beyond which they are worth adding up early


def split_index(key: Any) -> tuple[Index, list[Value]]:
    """Take the arrays out of what stands between square brackets."""
    if type(key) is int:
        return (key,), []
    index: list[Any] = []
    arrays: list[Value] = []
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is slice:
            bounds = (part.start, part.stop, part.step)
            if not _PLAIN_BOUNDS.issuperset(map(type, bounds)):
                part = slice(*[None if n is None else operator.index(n) for n in bounds])
            index.append(part)
        elif part is None or part is ... or isinstance(part, (int, np.integer, np.bool_)):
            index.append(part)
        else:
            if type(part) is list and recorder_among(part) is not None:  # as in `A[[k, pivot]]`
                part = np.stack(part)
            array: Value = part if isinstance(part, Recorder) else np.asarray(part)
            if getattr(part, "is_weak", False):  # it stands in for a Python int, which has no dtype
                array = array.astype(array.dtype)
            if array.size == 0 and isinstance(part, list | tuple):
                array = array.astype(np.intp)
            if array.dtype.kind not in "iub":
                raise IndexError(f"an index must hold integers or booleans, not {array.dtype}")
            index.append(ARRAY)
            arrays.append(array)
    return tuple(index), arrays


def join_index(index: Index, arrays: Iterator[Value]) -> Index:
    return tuple([next(arrays) if part is ARRAY else part for part in index])


def _getitem(x: Value, *arrays: Value, index: Index) -> Value:
    if index == (ARRAY,) and x.ndim > 1 and arrays[0].dtype.kind == "i":
        return x.take(arrays[0], 0)  # several times as quick on short rows
    picked = x[join_index(index, iter(arrays)) if arrays else index]
    return picked if picked.ndim else picked[()]


def _pieces(args: Sequence[Value], indices: Sequence[Index]) -> Iterator[tuple[Value, Index, list[Value]]]:
    """The inputs of `scatter` are its pieces, and then the arrays of their indices."""
    arrays = iter(args[len(indices) :])
    for piece, index in zip(args, indices):
        yield piece, index, [next(arrays) for part in index if part is ARRAY]


def _may_repeat(key: Index) -> bool:
    return any(type(part) is np.ndarray and part.dtype.kind != "b" for part in key)


def _add_pieces(out: Value, args: Sequence[Value], indices: Sequence[Index], fresh: bool) -> None:
    keys = (
        indices
        if len(args) == len(indices)
        else [join_index(i, iter(a)) for _, i, a in _pieces(args, indices)]
    )
    for piece, key in zip(args, keys):
        if keys is not indices and _may_repeat(key):
            if len(key) == 1:  # `+=` would count a repeated position once
                kernels.add_rows(out, key[0], piece)
            else:
                np.add.at(out, key, np.broadcast_to(piece, out[key].shape) if out.ndim == 1 else piece)
        elif fresh:
            out[key] = piece
        else:
            out[key] += piece
        fresh = False


def _scatter(*args: Value, indices: Sequence[Index], shape: tuple[int, ...]) -> Value:
    out = np.zeros(shape, args[0].dtype)
    _add_pieces(out, args, indices, fresh=True)
    return out[()]


class Scattered(Share):
    """A gradient that is zero outside some pieces.

    Adding these up and filling in the zeros once keeps a loop over an array's elements linear in time.
    """

    __slots__ = ("arrays", "dtype", "held", "indices", "pieces", "rest", "shape")
    precedence = 1

    def __init__(self, piece: Value, index: Index, arrays: Sequence[Value], shape: tuple[int, ...]) -> None:
        self.pieces, self.indices, self.arrays = [piece], [index], list(arrays)
        self.shape, self.dtype = shape, piece.dtype
        self.rest: Value = None
        self.held = piece.size

    def __add__(self, other: Value) -> Value:
        if isinstance(other, Scattered):
            self.pieces += other.pieces
            self.indices += other.indices
            self.arrays += other.arrays
            self.held += other.held
            if self.held > PLENTY and self.held > 2 * math.prod(self.shape):  # as with overlapping windows
                self.force()
            other = other.rest
        if other is not None:
            self.rest = other if self.rest is None else self.rest + other
        return self

    def force(self) -> Value:
        if self.pieces:
            rest, self.rest = self.rest, None
            if not (type(rest) is np.ndarray and self.add_to(out := rest.copy())):
                out = scatter(*self.pieces, *self.arrays, indices=tuple(self.indices), shape=self.shape)
                out = out if rest is None else out + rest
            self.rest, self.pieces, self.indices, self.arrays, self.held = out, [], [], [], 0
        return self.rest

    def reach(self) -> Value:
        """True where a piece lies."""
        if self.rest is not None:
            return np.ones(self.shape, bool)
        ones = [np.ones(piece.shape) for piece in self.pieces]
        return scatter(*ones, *self.arrays, indices=tuple(self.indices), shape=self.shape) != 0

    def add_to(self, array: Value) -> bool:
        """Add it to a plain array in place, if it is plain too."""
        args = [*self.pieces, *self.arrays]
        if self.rest is not None or array.dtype != self.dtype or recorder_among(args) is not None:
            return False
        _add_pieces(array, args, self.indices, fresh=False)
        return True


getitem = define(
    "getitem",
    _getitem,
    lambda g, out, x, *arrays, index: Scattered(g, index, arrays, x.shape),
    symbol="[]",
    kind="move",
    saves=slice(2, None),
)
scatter = define(
    "scatter",
    _scatter,
    joint=lambda g, out, *args, indices, shape: [
        getitem(g, *arrays, index=index) for _, index, arrays in _pieces(args, indices)
    ],
    kind="sum",
)


def index_into(x: Value, key: Any) -> Value:
    index, arrays = split_index(key)
    return getitem(x, *arrays, index=index)
