"""Work on large arrays that is independent along an axis, a slab at a time, so that it stays in the cache."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .buffers import HUGE, empty
from .threads import shared_map

SLAB_BYTES = 2**18
MIN_RUN = 256  # entries of a slab that lie side by side in memory


def in_slabs(function: Callable[..., Any], axis: int) -> Callable[..., Any]:
    """`function`, whose arrays and result all have `axis`, and which mixes nothing along it."""

    @functools.wraps(function)
    def run(*arrays: Any, **settings: Any) -> Any:
        x = arrays[0]
        if x.size < HUGE or any(type(array) is not np.ndarray for array in arrays):
            return function(*arrays, **settings)
        length = x.shape[axis]
        step = max(SLAB_BYTES * length // x.nbytes, math.ceil(MIN_RUN / math.prod(x.shape[axis + 1 :])))
        slabs = [(slice(None),) * axis + (slice(i, i + step),) for i in range(0, length, step)]
        first = function(*[array[slabs[0]] for array in arrays], **settings)
        if len(slabs) == 1:
            return first
        out = empty((*first.shape[:axis], length, *first.shape[axis + 1 :]), first.dtype)
        out[slabs[0]] = first

        def fill(slab: tuple[slice, ...]) -> None:
            out[slab] = function(*[array[slab] for array in arrays], **settings)

        shared_map(fill, slabs[1:])
        return out

    return run
