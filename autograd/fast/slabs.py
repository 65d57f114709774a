"""Work on a large batch, a slab of examples at a time, so that it stays in the cache."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .buffers import POOLED, empty
from .threads import shared_map

SLAB_BYTES = 2**18


def by_example(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of plain arrays, which mixes nothing along their first axis."""

    @functools.wraps(function)
    def run(*arrays: Any, **settings: Any) -> Any:
        x = arrays[0]
        if x.size < POOLED or len(x) == 1:
            return function(*arrays, **settings)
        step = max(SLAB_BYTES * len(x) // x.nbytes, 1)
        first = function(*[array[:step] for array in arrays], **settings)
        out = empty((len(x), *first.shape[1:]), first.dtype)
        out[:step] = first

        def fill(i: int) -> None:
            out[i : i + step] = function(*[array[i : i + step] for array in arrays], **settings)

        shared_map(fill, range(step, len(x), step))
        return out

    return run
