"""Elementwise work on large arrays, a block at a time, so that its temporaries stay in the cache."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..lazy import Share, plus
from ..ops import arithmetic as ops
from ..ops.base import Op, Params, Recorder, Rule, Value, recorder_among
from ..values import Array
from .buffers import empty, order_of
from .threads import shared_map

HUGE = 2**19  # entries, from which this pays
BLOCK = 2**15  # entries
PIECE = 2**16  # entries, at least, in one core's share

# Arithmetic only waits for memory, and NumPy does it well until its arrays outgrow the last cache.
_CHEAP = frozenset({ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.square, ops.power})
_UFUNCS: dict[Any, np.ufunc] = {  # which can write straight into their result
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.neg: np.negative,
}


def _pays(op: Op, size: int) -> bool:
    return op.kind == "elementwise" and size >= (4 * HUGE if op in _CHEAP else HUGE)


def run(op: Op, values: Sequence[Value], params: Params) -> Array:
    """`op(*values, **params)`."""
    largest = 0
    for x in values:
        if type(x) is np.ndarray:
            if x.size > largest:
                largest = x.size
        elif isinstance(x, Recorder):
            return op.record(*values, **params)  # type: ignore[no-any-return]
    if largest >= HUGE and _pays(op, largest):
        return blockwise(op.forward, values, params)  # type: ignore[no-any-return]
    return op.forward(*values, **params) if params else op.forward(*values)  # type: ignore[no-any-return]


def add(old: Value, new: Value) -> Value:
    """`old + new`, for two shares of a gradient."""
    if type(old) is type(new):
        in_pieces = type(old) is np.ndarray and old.size >= HUGE and _pays(ops.add, old.size)
        return blockwise(np.add, (old, new), {}) if in_pieces else old + new
    return plus(old, new) if isinstance(new, Share) else old + new


def in_blocks(op: Op, rules: Sequence[Rule], g: Value, saved: Sequence[Value]) -> Sequence[Rule]:
    """The rules of an elementwise operation, as they are best run on these values."""
    if type(g) is not np.ndarray or not _pays(op, g.size) or recorder_among(saved) is not None:
        return rules
    return [functools.partial(_rule_in_blocks, rule, not np.ndim(x)) for rule, x in zip(rules, saved[1:])]


def _rule_in_blocks(rule: Rule, of_scalar: bool, *values: Value, **params: object) -> Value:
    return blockwise(rule, values, params, summed=of_scalar)


def blockwise(
    function: Callable[..., Value], values: Sequence[Value], params: Params, summed: bool = False
) -> Value:
    """An elementwise `function(*values, **params)`, or with `summed` the sum of all its entries."""
    shape = np.broadcast_shapes(*map(np.shape, values))
    if 0 in shape:
        return function(*values, **params)
    # The gradient of a sum is one number, repeated.
    args = [x.flat[0] if type(x) is np.ndarray and (x.size == 1 or not any(x.strides)) else x for x in values]
    arrays = [x if x.shape == shape else np.broadcast_to(x, shape) for x in args if type(x) is np.ndarray]

    def among(blocks: Sequence[Value]) -> list[Value]:
        supply = iter(blocks)
        return [next(supply) if type(x) is np.ndarray else x for x in args]

    with np.errstate(all="ignore"):
        corners = among([x[(slice(1),) * x.ndim] for x in arrays])
        trial = function(*corners, **params)
    unchanged = [x for x, corner in zip(values, corners) if corner is trial]  # as in the rules of a sum
    if unchanged or not np.ndim(trial):
        return np.broadcast_to(unchanged[0] if unchanged else function(*among(arrays), **params), shape)

    order = order_of(arrays)
    flags: Any = ["external_loop", "buffered"]
    out = None if summed else empty(shape, trial.dtype, order)
    ufunc = _UFUNCS.get(function, function)

    def fill(piece: tuple[slice, ...]) -> Value:
        parts = [x[piece] for x in arrays]
        if out is None:
            steps = np.nditer(parts, flags, order=order, buffersize=BLOCK)
            return np.sum([function(*among(x if len(parts) > 1 else [x]), **params).sum() for x in steps])
        if isinstance(ufunc, np.ufunc):
            return ufunc(*among(parts), out=out[piece])
        uses: Any = [["readonly"]] * len(parts) + [["writeonly"]]
        with np.nditer([*parts, out[piece]], flags, uses, order=order, buffersize=BLOCK) as steps:
            for *blocks, target in steps:
                target[...] = function(*among(blocks), **params)

    sums = shared_map(fill, _pieces(shape, order))
    return np.sum(sums) if summed else out


def _pieces(shape: tuple[int, ...], order: str) -> list[tuple[slice, ...]]:
    """Indices that cut an array up for the cores. They depend on its shape alone, and so do the results."""
    count = min(math.prod(shape) // PIECE, max(shape), 8) or 1
    axes = range(len(shape))[:: 1 if order == "C" else -1]
    axis = next(axis for axis in axes if shape[axis] >= count)
    edges = [shape[axis] * i // count for i in range(count + 1)]
    return [(slice(None),) * axis + (slice(*ends),) for ends in itertools.pairwise(edges)]
