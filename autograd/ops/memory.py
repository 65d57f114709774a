"""Working on large arrays without waiting for memory.

The operating system clears each page of a new array when it is first touched, which takes longer than most
arithmetic. So results reuse the memory of arrays that have died, and a formula of several steps is worked
out a block at a time, with its temporaries in the processor's cache.
"""

from __future__ import annotations

import collections
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from .base import Op, Params, Value, recorder_among
from .threads import shared_map

SMALL = 1024  # a node keeps a value or gradient of up to this many entries for good
HUGE = 2**16  # entries, from which all this pays
BLOCK = 2**15  # entries
PIECE = 2**16  # entries, at least, in one core's share
SPARE = 2**27  # bytes that may lie unused, at most

_UFUNCS: dict[Any, np.ufunc] = {  # which can write straight into their result
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.neg: np.negative,
}

# Memory comes back at any moment, in any thread, so these are only changed in single steps.
_spare: dict[int, Value] = {}  # oldest first
_recent_sizes: collections.deque[int] = collections.deque(maxlen=64)
_next_key = itertools.count().__next__


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"] = "C") -> Value:
    """As `np.empty`. The memory is offered again once the array and all its views have died."""
    size = math.prod(shape) * dtype.itemsize
    fitting = (_spare.pop(key, None) for key, x in reversed(_spare.copy().items()) if x.size == size)
    memory = next(fitting, None)
    if memory is None:
        memory = np.empty(size, np.uint8)
    flat = np.frombuffer(memory.data, dtype)  # every view will have this as its base
    weakref.finalize(flat, _give_back, memory, size in _recent_sizes).atexit = False
    return flat.reshape(shape, order=order)


def _give_back(memory: Value, recurring: bool) -> None:
    """Memory is only kept if its size has come round before, as it does in a loop."""
    if memory.size not in _recent_sizes:
        _recent_sizes.append(memory.size)
    if recurring and memory.size <= SPARE:
        _spare[_next_key()] = memory
        held = _spare.copy()
        excess = sum([x.size for x in held.values()]) - SPARE
        for key, x in held.items():
            if excess <= 0:
                break
            excess -= x.size
            _spare.pop(key, None)


def _order(arrays: Sequence[Value]) -> Literal["C", "F"]:
    return "F" if max(arrays, key=np.size).flags.fnc else "C"


def copy_of(x: Value, order: Literal["C", "K"] = "K") -> Value:
    """As `x.copy(order)`, but an array with no axes becomes a scalar."""
    if type(x) is not np.ndarray:
        return x.copy()
    if x.size < HUGE:
        return x.copy(order) if x.ndim else x[()]
    out = empty(x.shape, x.dtype, "C" if order == "C" else _order([x]))
    out[...] = x
    return out


def in_blocks(op: Op, values: Sequence[Value]) -> bool:
    """Whether `op`, or a rule of it, is best run on these values by `blockwise`."""
    if op.kind == "elementwise":
        for x in values:
            if type(x) is np.ndarray and x.size >= HUGE:
                return recorder_among(values) is None
    return False


def blockwise(
    function: Callable[..., Value], values: Sequence[Value], params: Params, summed: bool = False
) -> Value:
    """An elementwise `function(*values, **params)`, or with `summed` the sum of all its entries."""
    shape = np.broadcast(*values).shape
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

    order = _order(arrays)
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
