"""Constant arrays as formulas: `ones`, `eye`, `arange` and their like, or else the entries themselves."""

from __future__ import annotations

import numpy as np

from ..ops import Value
from . import operations as ops
from .terms import Term, call, number, spread

SHORT_INDEX = 8  # entries in an index that is clearest when written out


def constant(array: Value) -> Term:
    """A plain number or array that a rule has brought in."""
    array = np.asarray(array)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"a formula holds real numbers, not {array.dtype}")
    return pattern(array) or call(ops.array, values=array.tolist())


def pattern(array: Value) -> Term | None:
    """A short way to write `array`, if it has one."""
    is_index = array.dtype.kind in "iu"
    short_index = is_index and array.ndim and 0 < array.size <= SHORT_INDEX
    if not array.size or not array.ndim or ((array == array.flat[0]).all() and not short_index):
        return spread(number(array.flat[0] if array.size else array.dtype.type(0)), array.shape)
    return _counting(array) if is_index else _triangular(array) if array.ndim == 2 else None


def _counting(index: Value) -> Term | None:
    n = int(index.flat[-1]) + 1
    if not 0 < n <= index.size or index.size % n or len(index) != index.size:
        return None
    if not np.array_equal(index.flat, np.arange(n).repeat(index.size // n)):
        return None
    counts = call(ops.arange, n=n)
    if n < index.size:
        return (
            call(ops.repeat, counts, repeats=index.size // n, axis=0) if n > 1 and index.ndim == 1 else None
        )
    return counts if index.ndim == 1 else call(ops.reshape, counts, shape=index.shape)


def _triangular(matrix: Value) -> Term | None:
    """A matrix with one number above its diagonal, one on it and one below."""
    n, columns = matrix.shape
    for k in (0, -1):
        if np.array_equal(matrix, ones := np.tri(n, columns, k)):
            return call(ops.tri, N=n, M=None if columns == n else columns, k=k, dtype=matrix.dtype)
        if matrix.dtype == bool and np.array_equal(matrix, 1 - ones):
            return (mask := _triangular(~matrix)) and call(ops.invert, mask)
    if matrix.dtype == bool and np.array_equal(matrix, np.eye(n)):
        return call(ops.eye, n=n, dtype=matrix.dtype)
    above, on, below = matrix[0, -1], matrix[0, 0], matrix[-1, 0]
    strict = np.tri(n, k=-1, dtype=bool)
    if (
        n != columns
        or matrix.dtype == bool
        or not np.array_equal(matrix, np.select([strict, strict.T], [below, above], on))
    ):
        return None
    if on == below:  # as in a causal mask of 0 and -inf
        mask = call(ops.tri, N=n, M=None, k=0, dtype=np.dtype(bool))
        return call(ops.where, mask, number(on), number(above)) if n > 2 else None
    if above or not np.isfinite([on, below]).all() or (below and n < 3):
        return None
    diagonal = _scaled(call(ops.eye, n=n), on)
    lower = _scaled(call(ops.tri, N=n, M=None, k=-1, dtype=matrix.dtype), below)
    return call(ops.add, lower, diagonal) if below else diagonal


def _scaled(term: Term, factor: Value) -> Term:
    return term if factor == 1 else call(ops.multiply, number(factor), term)
