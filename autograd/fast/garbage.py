"""A graph has no cycles, so Python's full collections only walk it again and again as it grows."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
_NEVER = 2**30


def without_full_collections(function: Callable[[], T]) -> T:
    """`function()`. Young objects are still collected meanwhile, and the old ones afterwards."""
    young, middle, full = gc.get_threshold()
    if full == _NEVER:  # an outer call, or another thread's, will put it back
        return function()
    gc.set_threshold(young, middle, _NEVER)
    try:
        return function()
    finally:
        gc.set_threshold(young, middle, full)
