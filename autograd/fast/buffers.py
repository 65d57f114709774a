"""Large results reuse the memory of arrays that have died.

The operating system clears each page of a new array when it is first touched, which takes longer than most
arithmetic.
"""

from __future__ import annotations

import collections
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

POOLED = 2**16  # entries, from which reusing memory pays
SPARE = 2**27  # bytes that may lie unused, at most

# Smaller arrays come from the C library. glibc returns freed memory to the system at once, and so waits for
# it again on the next step, unless it has seen a larger block freed. This block is never touched.
np.empty(2**25 - 2**16, np.uint8)

# Memory comes back at any moment, in any thread, so these are only changed in single steps.
_spare: dict[int, NDArray[Any]] = {}  # oldest first
_recent_sizes: collections.deque[int] = collections.deque(maxlen=64)
_next_key = itertools.count().__next__


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"] = "C") -> NDArray[Any]:
    """As `np.empty`. The memory is offered again once the array and all its views have died."""
    size = math.prod(shape) * dtype.itemsize
    fitting = (_spare.pop(key, None) for key, x in reversed(_spare.copy().items()) if x.size == size)
    memory = next(fitting, None)
    if memory is None:
        memory = np.empty(size, np.uint8)
    flat = np.frombuffer(memory.data, dtype)  # every view will have this as its base
    weakref.finalize(flat, _give_back, memory, size in _recent_sizes).atexit = False
    return flat.reshape(shape, order=order)


def _give_back(memory: NDArray[Any], recurring: bool) -> None:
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


def order_of(arrays: Sequence[NDArray[Any]]) -> Literal["C", "F"]:
    return "F" if max(arrays, key=np.size).flags.fnc else "C"


def copy_of(x: Any, order: Literal["C", "K"] = "K") -> Any:
    """As `x.copy(order)`, but an array with no axes becomes a scalar."""
    if type(x) is not np.ndarray:
        return x.copy()
    if x.size < POOLED:
        return x.copy(order) if x.ndim else x[()]
    out = empty(x.shape, x.dtype, "C" if order == "C" else order_of([x]))
    out[...] = x
    return out
