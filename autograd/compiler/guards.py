"""Finds the Python state that a program takes for granted.

Starting from the function, it follows the globals, closures and attributes that the code names, through
containers, and into the functions and methods that it finds. Tensors and Cells are left to state.py.
"""

from __future__ import annotations

import functools
import inspect
import keyword
import operator
import re
import sys
import weakref
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ..libraries import ENGINE, package_of
from ..program.tracing import JitError
from ..reflection import (
    ABSENT,
    GLOBALS_BY_STRING,
    WRAPPED,
    format_attributes,
    names_in,
    nested_code,
    owner,
    variables,
)
from ..tensor import Tensor
from ..transforms.primitive import Primitive
from .conditions import Conditions, Labelled, is_generator, random_state

_UNCHANGING = (np.number, np.bool_, np.character, np.datetime64, np.dtype, np.ufunc)
_PLAIN = (float, int, str, np.ndarray)
_CACHED = type(functools.cache(len))
_OPERATORS = ("__call__", "__getitem__", "__iter__")
_MAKING = {"__init__", "__new__", "__post_init__"}
_NOT_COMPUTING = {"__init_subclass__", "__repr__", "__reduce__", "__getstate__", "__setstate__", "__del__"}


def _plain_names(namespace: dict[str, object]) -> list[str]:
    """Those that code may well look up by a computed name."""
    return [name for name, x in namespace.items() if isinstance(x, _PLAIN)]


class Guards(Conditions):
    """Of all that can be reached from `function` and `roots`."""

    def __init__(self, function: object, roots: Labelled, earlier: Conditions | None) -> None:
        super().__init__(earlier)
        self.reached: dict[int, Any] = {}
        self.code: list[CodeType] = []  # the user's
        self.generators: list[tuple[str, object, Hashable]] = []  # random ones, each with its state
        self._names: dict[str, dict[str, None]] = {"user": {}, "library": {}}  # attributes that they use
        self._reflecting: set[object] = set()  # functions that reach attributes by computed names
        self._objects: list[tuple[str, object, set[str]]] = []  # each with the names that have been followed
        self._pending = deque([(getattr(function, "__name__", "the function"), function), *roots])
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for label, x, done in self._objects:  # new code may name more of their attributes
                (self._module if isinstance(x, ModuleType) else self._attributes)(label, x, done)  # type: ignore[arg-type]
        self.tensors = [x for x in self.reached.values() if isinstance(x, Tensor)]
        self.reads_names = "name" in self._names["user"]
        for tensor in self.tensors if self.reads_names else ():
            self.add("a Tensor's name", "{0}.name == {1}", tensor, tensor.name)
        del self._earlier, self._objects, self._known

    def broken(self) -> list[str]:
        """All that has changed, random generators included."""
        drawn = [label for label, generator, state in self.generators if random_state(generator) != state]
        return [guard.label for guard in self.failing()] + drawn

    def watch_kind(self, tensor: Tensor) -> None:
        """For a Tensor whose value the call did not use. It may still have asked whether it is frozen."""
        self.add("a Tensor's requires_grad", "{0}.requires_grad is {1}", tensor, tensor.requires_grad)

    def _visit(self, label: str, x: Any) -> None:
        cls = type(x)
        if cls is str and "{" in x:
            self._names["user"].update(dict.fromkeys(format_attributes(x)))
        if id(x) in self.reached or x is None or x is ABSENT or cls in (float, int, bool, str, bytes):
            return
        self.reached[id(x)] = x
        foreign = owner(cls.__module__) == "foreign"
        if cls is FunctionType:
            self._function(label, x)
        elif isinstance(x, Primitive):  # its forward is called each time, but its rules may be traced
            self._pending += self.pin(label, "{0}.rules", x, "rules", x.rules)
        elif package_of(cls.__module__) == ENGINE:
            self._transform(label, getattr(x, "__dict__", {}))
        elif isinstance(x, _UNCHANGING):
            pass
        elif cls is ContextVar:
            self._pending += self.pin(label, "{0}.get({1})", x, ABSENT, x.get(ABSENT))
        elif cls is weakref.ref:
            self._pending.append((label, x()))
        elif cls in (operator.attrgetter, operator.methodcaller):
            self._names["user"].update(dict.fromkeys(re.findall(r"\w+", repr(x))))
        elif isinstance(x, MappingView) and hasattr(x, "mapping"):
            self._pending.append((label, x.mapping))
        elif isinstance(x, ModuleType | type):
            self._objects.append((label, x, set()))
        elif is_generator(x):
            self.generators.append((label, x, random_state(x)))
        elif foreign and isinstance(x, Iterator):
            raise JitError(
                f"{label} is an iterator or a file, which jit cannot use: do that outside the function"
            )
        elif isinstance(x, np.ndarray) or (foreign and hasattr(cls, "__array__")):
            self._pending += self.pin_array(label, x)
        else:
            self._pending += self.pin_items(label, x)
            if isinstance(x, functools.partial) or (foreign and (callable(x) or hasattr(cls, "__get__"))):
                self._pending += [(label, getattr(x, name, None)) for name in WRAPPED]
            if cls is _CACHED:  # a call that fills it is unlike the calls after it
                self.add(label, "{0}.cache_info().misses == {1}", x, x.cache_info().misses, always=False)
            if cls not in (list, tuple, dict, set, MethodType, BuiltinMethodType):
                self._objects.append((label, x, set()))

    def _transform(self, label: str, own: dict[str, object]) -> None:
        """An object of the engine's, if it is one that wraps a function, as `grad(f)` and `jit(f)` do."""
        for name, value in own.items() if "__wrapped__" in own else ():
            if name == "__wrapped__" or not name.startswith("__"):
                self._pending += self.pin(label, "{0}[{1}]", own, name, value)

    def _function(self, label: str, f: FunctionType) -> None:
        whose, scope = owner(f.__globals__.get("__name__")), f.__globals__
        for kind, name, value, cell in variables(f):
            if name == "__class__":
                continue
            if whose == "foreign":
                self._pending += [(label, value)] if kind == "closure" else []
            elif kind == "closure" and value is ABSENT:
                self.add(name, "{0} == {1}", cell, CellType())  # empty cells are equal
            elif kind == "closure":
                self._pending += self.pin(name, "{0}.cell_contents", cell, None, value)
            elif whose == "library":  # its globals never change, but its functions name attributes
                self._follow_library(name, value)
            elif kind == "global" and value is ABSENT:  # a built-in, which a new global would hide
                self.add(name, "{1} not in {0}", scope, name)
            elif kind == "global":
                self._pending += self.pin(name, "{0}[{1}]", scope, name, value)
        if whose == "foreign":
            return self._pending.append((label, getattr(f, "__wrapped__", None)))
        names = names_in(f.__code__)
        self._names[whose].update(dict.fromkeys(names.attributes))
        if names.reflects:
            self._reflecting.add(f if whose == "library" else "user")
        if whose == "library":
            for name in names.imports:
                self._follow_library(name, sys.modules.get(name))
            return None
        self.code += nested_code(f.__code__)
        self._pending += [(name, sys.modules.get(name)) for name in names.imports]
        for name in () if GLOBALS_BY_STRING.isdisjoint(names.globals) else _plain_names(scope):
            self._pending += self.pin(name, "{0}[{1}]", scope, name, scope[name])
        self._objects.append((label, f, set()))
        self.add(f"the code of {label}", "{0}.__code__ is {1}", f, f.__code__)
        for field in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(f, field):
                self._pending += self.pin(f"a default of {label}", f"{{0}}.{field}", f, field, defaults)
        return None

    def _follow_library(self, label: str, x: object) -> None:
        if isinstance(x, FunctionType | ModuleType):
            home = x.__name__ if isinstance(x, ModuleType) else x.__module__
            self._pending += [(label, x)] if owner(home) != "foreign" else []

    def _attributes(self, label: str, x: object, done: set[str]) -> None:
        lineage = (*(x.__mro__ if isinstance(x, type) else ()), *type(x).__mro__)
        classes = [cls for cls in lineage if owner(cls.__module__) != "foreign"]
        own: dict[str, object] = {} if isinstance(x, type) else getattr(x, "__dict__", {})
        names = [*self._names["user"]]
        if any(owner(cls.__module__) == "library" for cls in classes):
            names += self._names["library"]
        skipped = _NOT_COMPUTING if isinstance(x, type) else _NOT_COMPUTING | _MAKING
        members = [(name, member) for cls in classes for name, member in vars(cls).items()]
        functions = [(name, member) for name, member in members if type(member) is FunctionType]
        names += [
            name for name, member in members if name[:2] == "__" and callable(member) and name not in skipped
        ]
        if any(f in self._reflecting for _, f in functions):
            names += own
        if "user" in self._reflecting:
            names += [*own, *[name for name, _ in members if not name.startswith("__")]]
        if not (classes or isinstance(x, type | FunctionType)) and any(
            callable(getattr(type(x), name, None)) for name in (*names, *_OPERATORS)
        ):
            for name in [name for name in own if name not in names and name not in done]:
                done.add(name)  # a foreign method may use any of them, but its other objects are its own
                self.add(f"{label}.{name}", "{0}[{1}] is {2}", own, name, own[name])
                if isinstance(
                    held := own[name], list | dict | set | deque | np.ndarray | FunctionType
                ) or is_generator(held):
                    self._pending.append((f"{label}.{name}", held))
        # A new attribute may hide a method.
        if id(own) == id(getattr(x, "__dict__", None)) and (
            type(x) is not FunctionType or "user" in self._reflecting
        ):
            self.pin_length(label, own)
        for cls in classes:
            if owner(cls.__module__) == "user":
                self.pin_length(f"the class {cls.__name__}", self._namespace(cls))
        for name in names:
            if name not in done:
                done.add(name)
                self._pending += self._attribute(f"{label}.{name}", x, name, own, classes)

    def _attribute(
        self, label: str, x: object, name: str, own: Mapping[str, object], classes: list[type]
    ) -> Labelled:
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        place = f"{{0}}.{name}" if plain else "getattr({0}, {1})"
        if name in own:
            return self.pin(label, place, x, name, own[name], attribute=True)
        found: Labelled = []
        for cls in classes:  # all of them, for super()
            member = vars(cls).get(name, ABSENT)
            if isinstance(member, MemberDescriptorType):
                if hasattr(x, name):
                    found += self.pin(label, place, x, name, getattr(x, name))
                else:
                    self.add(label, "not hasattr({0}, {1})", x, name)
            elif member is ABSENT:
                continue
            elif owner(cls.__module__) != "user":  # a library's classes never change
                found.append((label, member))
            elif not hasattr(type(member), "__get__"):
                return found + self.pin(label, place, x, name, inspect.getattr_static(x, name))
            else:
                found += self.pin(label, "{0}[{1}]", self._namespace(cls), name, member)
        return found

    def _namespace(self, cls: type) -> Mapping[str, object]:
        """One view for each class, since `vars` makes a new one each time."""
        return self.reached.setdefault(-id(cls), vars(cls))  # type: ignore[no-any-return]

    def _module(self, label: str, module: ModuleType, done: set[str]) -> None:
        whose, own = owner(module.__name__), vars(module)
        names = [*self._names["user"], *(self._names["library"] if whose == "library" else ())]
        if whose == "user" and "user" in self._reflecting:
            names += _plain_names(own)
            self.pin_length(label, own)
        for name in names:
            if name in done or name.startswith("__"):
                continue
            done.add(name)
            lazy = name in own.get("__all__", ()) if whose == "library" else module is np and name == "random"
            value = getattr(module, name) if lazy else own.get(name, ABSENT)
            if whose == "library":
                if isinstance(value, FunctionType | ModuleType | type):
                    self._pending.append((f"{label}.{name}", value))
            elif value is ABSENT or value is sys.modules:
                continue
            elif whose == "user" or isinstance(value, (*_PLAIN, list, dict)):
                self._pending += self.pin(f"{label}.{name}", "{0}[{1}]", own, name, value)
            elif isinstance(value, ModuleType):
                self._pending.append((f"{label}.{name}", value))
            elif is_generator(generator := getattr(value, "__self__", None)):
                self._pending.append((label, generator))
