"""Notices, and takes back, what a function does besides returning a value."""

from __future__ import annotations

import dis
import functools
import itertools
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..libraries import LIBRARIES
from ..ops import Op, Operand
from ..reflection import ABSENT, names_in, nested_code, owner, variables
from ..values import same_bits

MAX_WATCHED_ENTRIES = 2**16  # of one array or container; comparing a larger one would cost more than the call
_DRAWING = {"random", "rvs", "sample"}  # names by which code uses the global generators
_GENERATORS = ("default_rng", "RandomState", "Random")
_WRAPPED = ("__wrapped__", "__func__", "__self__", "func", "args", "keywords")


@functools.lru_cache(maxsize=4096)
def _makes_unseeded_generator(outer: CodeType) -> bool:
    names = names_in(outer)
    if set(_GENERATORS).isdisjoint(names.attributes + names.globals):
        return False
    steps = [step for code in nested_code(outer) for step in dis.get_instructions(code)]
    pairs = itertools.pairwise([step for step in steps if step.opname != "PUSH_NULL"])
    return any(a.argval in _GENERATORS and "CALL" in b.opname and b.arg == 0 for a, b in pairs)


def _items(x: Any) -> list[object]:
    return [*x, *x.values()] if isinstance(x, dict) else list(x)


class Effects:
    def __init__(self) -> None:
        self._watched: list[tuple[str, Callable[[], bool], Callable[[], object]]] = []

    def watch(self, label: str, has_changed: Callable[[], bool], restore: Callable[[], object]) -> None:
        self._watched.append((label, has_changed, restore))

    def watch_attribute(self, label: str, holder: object, name: str) -> None:
        old = getattr(holder, name)
        self.watch(label, lambda: getattr(holder, name) is not old, lambda: setattr(holder, name, old))

    def changed(self) -> str | None:
        return next((label for label, has_changed, _ in self._watched if has_changed()), None)

    def undo(self) -> None:
        for _, has_changed, restore in reversed(self._watched):
            if has_changed():
                restore()

    def watch_python(self, root: object) -> None:
        """The variables, containers, arrays and random generators that users' code reaches from `root`."""
        pending: list[tuple[str, Any]] = [("an argument", root)]
        seen: set[int] = set()
        for label, x in pending:  # it grows as it goes
            if id(x) not in seen and not isinstance(x, Op | Operand | float | int | str | None):
                seen.add(id(x))
                pending += self._function(x) if type(x) is FunctionType else self._object(label, x)

    def _function(self, f: FunctionType) -> list[tuple[str, object]]:
        whose = owner(f.__globals__.get("__name__"))
        found = [v for v in variables(f) if v.value is not ABSENT and (whose == "user" or v.cell)]
        if whose != "user":
            return [(v.name, v.value) for v in found]
        for kind, name, value, cell in found:
            if cell:
                self.watch_attribute(name, cell, "cell_contents")
            elif kind == "global":
                self._watch_item(name, f.__globals__, value)
        reached = [(v.name, v.value) for v in found]
        names = names_in(f.__code__)
        for module in [v.value for v in found if isinstance(v.value, ModuleType)]:
            if owner(module.__name__) == "user":
                reached += [(name, vars(module).get(name)) for name in names.attributes]
        if not _DRAWING.isdisjoint(names.attributes + names.globals):
            reached += [("np.random", np.random.rand), ("random", random.random)]
        if _makes_unseeded_generator(f.__code__) and f.__name__ != "__init__":
            self.watch("the random numbers of a generator without a seed", lambda: True, lambda: None)
        return reached

    def _watch_item(self, key: str, table: dict[str, object], old: object) -> None:
        self.watch(key, lambda: table.get(key) is not old, lambda: table.update({key: old}))

    def _object(self, label: str, x: Any) -> list[tuple[str, object]]:
        if isinstance(x, np.ndarray):
            if x.flags.writeable and x.size <= MAX_WATCHED_ENTRIES:
                old = x.copy()
                self.watch(label, lambda: not same_bits(x, old), lambda: np.copyto(x, old))
            return []
        if isinstance(x, list | tuple | dict | set | deque):
            return [(label, item) for item in self._container(label, x)]
        if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
            self._watch_state(label, x.getstate, x.setstate)
        elif "numpy.random" in sys.modules and isinstance(x, np.random.RandomState):
            self._watch_state(label, x.get_state, x.set_state)
        elif "numpy.random" in sys.modules and isinstance(x, np.random.Generator):
            bits = x.bit_generator
            self._watch_state(label, lambda: bits.state, functools.partial(setattr, bits, "state"))
        elif not isinstance(x, type | ModuleType):
            classes = [cls for cls in type(x).__mro__ if owner(cls.__module__) == "user"]
            is_model = not classes and any(
                cls.__module__.partition(".")[0] in LIBRARIES for cls in type(x).__mro__
            )
            if classes or (is_model and callable(x)):
                members = [member for cls in classes for member in vars(cls).values()]
                slots = [
                    m.__name__ for m in members if type(m) is MemberDescriptorType and hasattr(x, m.__name__)
                ]
                for name in slots:
                    self.watch_attribute(label, x, name)
                held = [getattr(x, "__dict__", None), *[getattr(x, name) for name in slots]]
                return [(label, item) for item in (*held, *[f for f in members if type(f) is FunctionType])]
            if callable(x) or isinstance(x, MethodType):
                return [(label, getattr(x, name, None)) for name in _WRAPPED]
        return []

    def _container(self, label: str, x: Any) -> list[object]:
        if len(x) > MAX_WATCHED_ENTRIES:
            return []
        old = _items(x)
        if not isinstance(x, tuple):
            refill = functools.partial(x.update if isinstance(x, dict | set) else x.extend, x.copy())
            self.watch(
                label, lambda: list(map(id, _items(x))) != list(map(id, old)), lambda: (x.clear(), refill())
            )
        return old

    def _watch_state(self, label: str, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        old = get()
        self.watch(
            f"the state of {label}", lambda: pickle.dumps(get()) != pickle.dumps(old), lambda: put(old)
        )
