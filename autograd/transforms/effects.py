"""Notices, and takes back, what a function does besides returning a value."""

from __future__ import annotations

import dis
import functools
import itertools
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..ops import Op, Operand
from ..reflection import ABSENT, WRAPPED, names_in, nested_code, owner, variables
from ..values import same_bits

LARGE = 2**16  # entries: a larger array or container is only compared if the code could write to one
_WRITING = {  # names by which code changes an array or a container
    *[
        "add",
        "append",
        "at",
        "clear",
        "copyto",
        "extend",
        "fill",
        "fill_diagonal",
        "insert",
        "out",
        "place",
        "pop",
        "put",
        "put_along_axis",
        "putmask",
    ],
    *["remove", "reverse", "setdefault", "setitem", "shuffle", "sort", "update"],
}
_DRAWING = {"random", "rvs", "sample"}  # names by which code uses the global generators
_ADVANCING = {"next", "__next__", "send", "islice"}  # names by which code takes from an iterator
_GENERATORS = ("default_rng", "RandomState", "Random")


@functools.lru_cache(maxsize=4096)
def _makes_unseeded_generator(outer: CodeType) -> bool:
    """Only a seed that is written out counts: a variable may be None."""
    if _names_used_by(outer).isdisjoint(_GENERATORS):
        return False
    steps = [step for code in nested_code(outer) for step in dis.get_instructions(code)]
    pairs = itertools.pairwise([step for step in steps if step.opname != "PUSH_NULL"])
    seeds = [b for a, b in pairs if a.argval in _GENERATORS and a.opname.startswith("LOAD")]
    return any(type(seed.argval) is not int or not seed.opname.startswith("LOAD") for seed in seeds)


@functools.lru_cache(maxsize=4096)
def _may_write(outer: CodeType) -> bool:
    steps = [step for code in nested_code(outer) for step in dis.get_instructions(code)]
    keywords = {
        x for code in nested_code(outer) for names in code.co_consts if type(names) is tuple for x in names
    }
    return not _WRITING.isdisjoint(_names_used_by(outer) | keywords) or any(
        step.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
        or (step.opname == "BINARY_OP" and step.argrepr.endswith("="))
        for step in steps
    )


def _names_used_by(code: CodeType) -> set[str]:
    names = names_in(code)
    return {*names.attributes, *names.globals, *code.co_freevars, *".".join(names.imports).split(".")}


def _items(x: Any) -> list[object]:
    return [*x, *x.values()] if isinstance(x, dict) else list(x)


class Effects:
    def __init__(self) -> None:
        self._watched: list[tuple[str, Callable[[], bool], Callable[[], object]]] = []
        self._iterator: str | None = None
        self._large: list[tuple[str, Any]] = []
        self._functions: list[FunctionType] = []  # the user's
        self._names: set[str] = set()  # all that those use

    def unwatchable(self) -> str | None:
        """What the code may do that could not be noticed or put back, so that it must not be traced."""
        for code in [f.__code__ for f in self._functions if self._may_be_called(f)]:
            if _makes_unseeded_generator(code):
                return "it draws from a generator without a fixed seed"
            if self._iterator and not _ADVANCING.isdisjoint(_names_used_by(code)):
                return f"it may advance the iterator in {self._iterator}"
        return None

    def _may_be_called(self, f: FunctionType) -> bool:
        """All of an object's methods are reached with it, but only those that are named can run."""
        *_, cls, name = "<locals>", *f.__qualname__.split(".")
        if cls == "<locals>" or (name.startswith("__") and name != "__init__"):
            return True
        return (cls if name == "__init__" else name) in self._names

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
        if self._large and any(_may_write(f.__code__) for f in self._functions):
            for label, x in self._large:
                self._watch_entries(label, x)
        self._large.clear()

    def _function(self, f: FunctionType) -> list[tuple[str, object]]:
        whose = owner(f.__globals__.get("__name__"))
        found = [v for v in variables(f) if (v.value is not ABSENT if v.cell else whose == "user")]
        if whose != "user":
            return [(v.name, v.value) for v in found]
        for kind, name, value, cell in found:
            if cell:
                self.watch_attribute(name, cell, "cell_contents")
            elif kind == "global":
                self._watch_global(name, f.__globals__, value)
        reached = [(v.name, v.value) for v in found if v.value is not ABSENT] + [(f.__name__, vars(f))]
        names = names_in(f.__code__)
        self._functions.append(f)
        self._names |= (used := _names_used_by(f.__code__))
        for module in [v.value for v in found if isinstance(v.value, ModuleType)]:
            if owner(module.__name__) == "user":
                reached += [(name, vars(module).get(name)) for name in names.attributes]
        if not _DRAWING.isdisjoint(used):
            reached += [("np.random", np.random.rand), ("random", random.random)]
        return reached

    def _watch_global(self, name: str, table: dict[str, object], old: object) -> None:
        def restore() -> object:
            return table.pop(name) if old is ABSENT else table.update({name: old})

        self.watch(name, lambda: table.get(name, ABSENT) is not old, restore)

    def _object(self, label: str, x: Any) -> list[tuple[str, object]]:
        if isinstance(x, np.ndarray):
            if x.flags.writeable:
                self._watch_entries(label, x) if x.size <= LARGE else self._large.append((label, x))
            return []
        if isinstance(x, list | tuple | dict | set | deque):
            if not isinstance(x, tuple):
                self._watch_entries(label, x) if len(x) <= LARGE else self._large.append((label, x))
            return [(label, item) for item in _items(x)] if len(x) <= LARGE else []
        if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
            self._watch_state(label, x.getstate, x.setstate)
        elif "numpy.random" in sys.modules and isinstance(x, np.random.RandomState):
            self._watch_state(label, x.get_state, x.set_state)
        elif "numpy.random" in sys.modules and isinstance(x, np.random.Generator):
            bits = x.bit_generator
            self._watch_state(label, lambda: bits.state, functools.partial(setattr, bits, "state"))
        elif isinstance(x, type):
            return [(label, item) for item in self._class(x)]
        elif not isinstance(x, ModuleType):
            return [(label, item) for item in self._instance(label, x)]
        return []

    def _class(self, cls: type) -> list[object]:
        if owner(cls.__module__) != "user":
            return []
        members = {k: x for k, x in vars(cls).items() if type(x) is FunctionType or not k.startswith("__")}
        for name, old in members.items():
            self._watch_member(cls, name, old)
        return [*members.values(), *cls.__bases__]

    def _watch_member(self, cls: type, name: str, old: object) -> None:
        label = f"{cls.__name__}.{name}"
        self.watch(label, lambda: vars(cls).get(name) is not old, lambda: setattr(cls, name, old))

    def _instance(self, label: str, x: object) -> list[object]:
        owners = {cls: owner(cls.__module__) for cls in type(x).__mro__}
        classes = [cls for cls, whose in owners.items() if whose == "user"]
        is_model = callable(x) and "library" in owners.values()
        if not (classes or is_model) and isinstance(x, Iterator):
            self._iterator = label
        found: list[object] = [*classes]
        if classes or is_model or isinstance(x, SimpleNamespace):
            found.append(getattr(x, "__dict__", None))
        members = [item for cls in classes if "__slots__" in vars(cls) for item in vars(cls).items()]
        for name, member in members:
            if type(member) is MemberDescriptorType and hasattr(x, name):
                self.watch_attribute(label, x, name)
                found.append(getattr(x, name))
        if callable(x) or isinstance(x, property | classmethod):
            own = getattr(x, "__dict__", ())  # a __getattr__ might answer to every name
            found += [getattr(x, name, None) for name in WRAPPED if name in own or hasattr(type(x), name)]
        if isinstance(x, MethodType):
            self._names.add(getattr(x, "__name__", ""))
        elif is_model and (code := getattr(type(x).__call__, "__code__", None)):
            self._names.update(names_in(code).attributes)
        return found

    def _watch_entries(self, label: str, x: Any) -> None:
        old = x.copy()
        if isinstance(x, np.ndarray):
            return self.watch(label, lambda: not same_bits(x, old), lambda: np.copyto(x, old))
        items, refill = _items(x), x.update if isinstance(x, dict | set) else x.extend
        return self.watch(
            label, lambda: list(map(id, _items(x))) != list(map(id, items)), lambda: (x.clear(), refill(old))
        )

    def _watch_state(self, label: str, get: Callable[[], Any], put: Callable[[Any], object]) -> None:
        old = get()
        self.watch(
            f"the state of {label}", lambda: pickle.dumps(get()) != pickle.dumps(old), lambda: put(old)
        )
