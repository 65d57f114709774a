"""Tells which traces and programs hold large data that the function no longer names."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from ..tensor import Tensor
from .guards import Guards

MAX_DEAD_BYTES = 2**20  # that one program may hold
ITEM_BYTES = 32  # a float in a list


class Retention:
    def __init__(self) -> None:
        # What is still alive after it was let go belongs to the user, as two data sets that take turns do.
        self.released: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()

    def dead(self, held: list[Guards], now: Guards) -> list[Guards]:
        """Those of `held` that are to go, now that the function has reached what `now` has."""
        unused = {guards: list(self._unused(guards, now)) for guards in held}
        dead = [guards for guards in held if sum(size for _, size in unused[guards]) > MAX_DEAD_BYTES]
        for x, _ in [item for guards in dead for item in unused[guards]]:
            with suppress(TypeError):  # a list takes no weak reference
                self.released[id(x)] = x
        return dead

    def _unused(self, old: Guards, now: Guards) -> Iterator[tuple[object, int]]:
        for key, x in old.reached.items():
            copy = old.copies.get(key, b"")
            if key in now.reached:
                if copy != now.copies.get(key, b""):  # it has been filled anew
                    yield copy, len(copy)
            elif key in self.released:
                continue
            elif isinstance(x, Tensor):
                yield x, x.size * x.dtype.itemsize
            elif isinstance(x, list | tuple | dict | deque | set):
                yield x, len(x) * ITEM_BYTES
            elif copy:
                yield x, len(copy)
