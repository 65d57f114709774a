"""The Python state that a program takes for granted, and quick tests that it still holds.

Starting from the function, it follows the globals, closures and attributes that the code names, through
containers, and into the functions and methods that it finds. Tensors and Cells are left to state.py.
"""

from __future__ import annotations

import functools
import inspect
import keyword
import operator
import pickle
import random
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..program.tracing import JitError
from ..transforms.primitive import Primitive
from ..tree import leaves_with_paths, map_leaves
from .code import ENGINE, GLOBALS_BY_STRING, names_in, owner
from .source import Source, identity, same

SHORT = 8  # items in a container that are tested one by one
_ABSENT = object()
_GONE = (AttributeError, LookupError, TypeError, ValueError)  # what a test may raise once things have changed
_WRAPPED = ("__wrapped__", "__func__", "__self__", "func", "args", "keywords", "fget", "fset")
_UNCHANGING = (np.number, np.bool_, np.character, np.datetime64, np.dtype, np.ufunc)
_OPERATORS = ("__call__", "__getitem__", "__iter__")
_MAKING = {"__init__", "__new__", "__post_init__"}
_NOT_COMPUTING = {"__init_subclass__", "__repr__", "__reduce__", "__getstate__", "__setstate__", "__del__"}


class Guard(NamedTuple):
    label: str
    test: str  # an expression, in which {0}, {1} and so on stand for `objects`
    objects: tuple[Any, ...]
    always: bool = True  # else it only shows whether the function itself changes something
    flag: bool = False  # whether `objects` are an object, the name of an attribute of its own, and a bool


@functools.lru_cache(maxsize=1024)
def _as_function(test: str, count: int) -> Callable[..., Any]:
    names = [f"x{i}" for i in range(count)]
    return eval(f"lambda {', '.join(names)}: {test.format(*names)}")  # type: ignore[no-any-return]


def _holds(guard: Guard) -> bool:
    try:
        return bool(_as_function(guard.test, len(guard.objects))(*guard.objects))
    except _GONE:
        return False


def _flipped(guard: Guard) -> bool:
    return guard.flag and vars(guard.objects[0]).get(guard.objects[1]) is (not guard.objects[2])


def _same_items(container: Any, items: tuple[Any, ...]) -> bool:
    return len(container) == len(items) and all(map(operator.is_, container, items))


def _equal_only_if_same(x: Any, depth: int = 3) -> bool:
    """Not so for numbers, since 1 == True, nor for arrays and Tensors, which compare their values."""
    if type(x) in (list, dict):
        items = x.values() if type(x) is dict else x
        return depth > 0 and all(_equal_only_if_same(item, depth - 1) for item in items)
    return x is None or type(x) is str or inspect.getattr_static(type(x), "__eq__") is object.__eq__


def _contents(table: Any) -> bytes:
    array = np.asarray(table)
    labels = [list(getattr(table, axis, ())) for axis in ("columns", "index") if hasattr(table, "iloc")]
    return pickle.dumps((table if isinstance(table, np.ndarray) else array, labels))


def _plain_names(namespace: dict[str, Any]) -> list[str]:
    """Those that code may well look up by a computed name."""
    return [name for name, x in namespace.items() if isinstance(x, float | int | str | np.ndarray)]


def _is_random(x: Any) -> bool:
    return isinstance(x, random.Random) or (
        type(x).__module__.startswith("numpy.random") and hasattr(x, "__getstate__") and not callable(x)
    )


class Guards:
    def __init__(self, function: Any, roots: list[tuple[str, Any]], earlier: Guards | None) -> None:
        self.guards: list[Guard] = []
        self.cost = 0.0  # of all the tests, in rough microseconds
        self.reached: dict[int, Any] = {}
        self.copies: dict[int, bytes] = {}  # of arrays; those that are still right are shared with `earlier`
        self._earlier = earlier.copies if earlier else {}
        self._names: dict[str, dict[str, None]] = {"user": {}, "nn": {}}  # attributes that their code uses
        self._reflecting: set[Any] = set()  # functions that reach attributes by computed names
        self._objects: list[tuple[str, Any, set[str]]] = []  # each with the names that have been followed
        self._known: set[tuple[int, Any]] = set()
        self._pending = deque([(getattr(function, "__name__", "the function"), function), *roots])
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for label, x, done in self._objects:  # new code may name more of their attributes
                self._attributes(label, x, done)
        del self._earlier, self._objects, self._known

    def broken(self, but_flags: bool = False) -> list[str]:
        broken = [guard for guard in self.guards if not _holds(guard)]
        return [guard.label for guard in broken if not (but_flags and _flipped(guard))]

    def flipped(self) -> list[tuple[Any, ...]]:
        """The flags, such as a model's mode, that have changed: (holder, name, old value) for each."""
        return [guard.objects for guard in self.guards if _flipped(guard)]

    def watch_kind(self, tensor: Any) -> None:
        """For a Tensor whose value the call did not use. It may still have asked whether it is frozen."""
        self._guard("a Tensor's requires_grad", "{0}.requires_grad is {1}", tensor, tensor.requires_grad)

    def source(self) -> Source:
        source = Source("g")
        tests = [source.fill(guard.test, *guard.objects) for guard in self.guards if guard.always]
        source.add("try:")
        source.lines += [f" if not ({test}): return MISS" for test in tests] or [" pass"]
        source.add("except {}: return MISS", _GONE)
        return source

    def _guard(self, label: str, test: str, *objects: Any, always: bool = True) -> None:
        self.guards.append(Guard(label, test, objects, always))
        self.cost += 0.03 + sum([len(x) for x in objects if type(x) is bytes]) / 10_000

    def _pin(self, label: str, place: str, holder: Any, key: Any, value: Any) -> None:
        """`place`, an expression in the holder {0} and the key {1}, keeps `value`."""
        if (id(holder), identity(key)) not in self._known:
            self._known.add((id(holder), identity(key)))
            by_value = f" or {{3}}({place}, {{2}})" if type(identity(value)) is tuple else ""
            self._guard(label, f"{place} is {{2}}{by_value}", holder, key, value, same)
            self._pending.append((label, value))

    def _visit(self, label: str, x: Any) -> None:
        if id(x) in self.reached or x is None or type(x) in (float, int, bool, str, bytes):
            return
        self.reached[id(x)] = x
        cls = type(x)
        if cls is FunctionType:
            return self._function(label, x)
        if isinstance(x, Primitive):  # its forward is called each time, but its rules may be traced
            self._pin(label, "{0}.rules", x, "rules", x.rules)
        elif cls.__module__.partition(".")[0] == ENGINE or isinstance(x, _UNCHANGING):
            return None
        elif cls is ContextVar:
            self._pin(label, "{0}.get({1})", x, _ABSENT, x.get(_ABSENT))
        elif cls is weakref.ref:
            self._pending.append((label, x()))
        elif isinstance(x, MappingView) and hasattr(x, "mapping"):
            self._pending.append((label, x.mapping))
        elif isinstance(x, ModuleType | type):
            self._objects.append((label, x, set()))
        elif _is_random(x):
            self._guard(f"the random state of {label}", "{0}({1}) == {2}", _state, x, _state(x), always=False)
        elif isinstance(x, Iterator) and owner(cls.__module__) == "library":
            raise JitError(
                f"{label} is an iterator or a file, which jit cannot use: do that outside the function"
            )
        elif isinstance(x, np.ndarray) or (hasattr(cls, "__array__") and owner(cls.__module__) == "library"):
            self._array(label, x)
        else:
            self._container(label, x)
            if owner(cls.__module__) == "library" and (callable(x) or hasattr(cls, "__get__")):
                self._pending += [(label, getattr(x, name, None)) for name in _WRAPPED]
            if cls not in (list, tuple, dict, set, MethodType, BuiltinMethodType):
                self._objects.append((label, x, set()))
        return None

    def _function(self, label: str, f: FunctionType) -> None:
        whose = owner(f.__globals__.get("__name__"))
        for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            try:
                value = cell.cell_contents
            except ValueError:
                self._guard(name, "{0} == {1}", cell, type(cell)())  # empty cells are equal
                continue
            if whose == "library" or name == "__class__":
                self._pending += [(label, value)] if name != "__class__" else []
            else:
                self._pin(name, "{0}.cell_contents", cell, None, value)
        if whose == "library":
            self._pending.append((label, getattr(f, "__wrapped__", None)))
            return
        names = names_in(f.__code__)
        self._names[whose].update(dict.fromkeys(names.attributes))
        self._pending += [(name, sys.modules.get(name)) for name in names.imports]
        if names.reflects:
            self._reflecting.add(f if whose == "nn" else "user")
        computed = whose == "user" and not GLOBALS_BY_STRING.isdisjoint(names.globals)
        for name in (*names.globals, *(_plain_names(f.__globals__) if computed else ())):
            value = f.__globals__.get(name, _ABSENT)
            if whose == "nn":  # its globals never change, but its functions name attributes
                self._pending += [(name, value)] if isinstance(value, FunctionType | ModuleType) else []
            elif value is not _ABSENT:
                self._pin(name, "{0}[{1}]", f.__globals__, name, value)
            else:  # a built-in, which a new global would hide
                self._guard(name, "{1} not in {0}", f.__globals__, name)
        if whose == "user":
            self._objects.append((label, f, set()))
            self._guard(f"the code of {label}", "{0}.__code__ is {1}", f, f.__code__)
            for field in ("__defaults__", "__kwdefaults__"):
                if defaults := getattr(f, field):
                    self._pin(f"a default of {label}", f"{{0}}.{field}", f, field, defaults)

    def _array(self, label: str, x: Any) -> None:
        if type(x) is not np.ndarray or x.dtype.kind not in "fiubO":
            return self._guard(label, "{0}({1}) == {2}", _contents, x, _contents(x))
        if x.dtype.kind == "O":
            self._pending += [(label, item) for item in x.flat]
            return self._guard(label, "{0}({1}.ravel(), {2})", _same_items, x, tuple(x.flat))
        rows = x.T if x.flags.f_contiguous else x
        data = rows.tobytes()
        data = self.copies[id(x)] = old if (old := self._earlier.get(id(x))) == data else data
        test = "{1}.startswith({2})" if rows.flags.c_contiguous else "{1} == {2}.tobytes()"  # without a copy
        return self._guard(
            label, f"{{0}}.shape == {x.shape} and {{0}}.dtype is {{3}} and {test}", x, data, rows, x.dtype
        )

    def _container(self, label: str, x: Any) -> None:
        self.cost += len(x) / 50 if isinstance(x, dict | list | deque | set) else 0
        is_table = isinstance(x, dict) or (isinstance(x, Mapping) and not hasattr(x, "__dict__"))
        if is_table:
            self._keys(label, x)
        if type(x) in (list, dict) and _equal_only_if_same(x):  # one comparison, however deep
            self._guard(label, "{0} == {1}", map_leaves(lambda item: item, x), x)
            self._pending += [(label + path, item) for path, item in leaves_with_paths(x)]
        elif isinstance(x, tuple | frozenset):
            self._pending += [(f"{label}[{i}]", item) for i, item in enumerate(x)]
        elif isinstance(x, bytearray | memoryview) or type(x).__module__ == "array":
            self._guard(label, "bytes({0}) == {1}", x, bytes(x))
        elif is_table or isinstance(x, list | deque | set):
            pairs = list(x.items() if is_table else enumerate(x))
            if len(x) <= SHORT and not isinstance(x, set):
                self._count(label, x)
                for key, item in pairs:
                    place = f"{{0}}[{key}]" if type(key) is int else "{0}[{1}]"
                    self._pin(f"{label}[{key!r}]", place, x, key, item)
                return
            test = "{0}({1}.values(), {2})" if is_table else "{0}({1}, {2})"
            self._guard(label, test, _same_items, x, tuple(item for _, item in pairs))
            self._pending += [(f"{label}[{key!r}]", item) for key, item in pairs if type(item) is not float]

    def _keys(self, label: str, table: Any) -> None:
        """Their order too. This comes before the tests of the items, which would add to a defaultdict."""
        if any(type(key) not in (str, int) for key in table):
            self._guard(label, "{0}({1}, {2})", _same_items, table, tuple(table))
            self._pending += [(f"a key of {label}", key) for key in table]
        elif table:
            self._guard(label, "[*{0}] == {1}", table, list(table))

    def _count(self, label: str, x: Any) -> None:
        if (id(x), len) not in self._known:
            self._known.add((id(x), len))
            self._guard(label, f"len({{0}}) == {len(x)}", x)

    def _attributes(self, label: str, x: Any, done: set[str]) -> None:
        if isinstance(x, ModuleType):
            return self._module(label, x, done)
        lineage = (*(x.__mro__ if isinstance(x, type) else ()), *type(x).__mro__)
        classes = [cls for cls in lineage if owner(cls.__module__) != "library"]
        own = {} if isinstance(x, type) else getattr(x, "__dict__", {})
        names = [*self._names["user"]]
        if any(owner(cls.__module__) == "nn" for cls in classes):
            names += self._names["nn"]
        skipped = _NOT_COMPUTING if isinstance(x, type) else _NOT_COMPUTING | _MAKING
        members = [(name, member) for cls in classes for name, member in vars(cls).items()]
        functions = [(name, member) for name, member in members if type(member) is FunctionType]
        names += [name for name, _ in functions if name.startswith("__") and name not in skipped]
        if any(f in self._reflecting for _, f in functions):
            names += own
        if "user" in self._reflecting:
            names += [*own, *[name for name, _ in members if not name.startswith("__")]]
        if not (classes or isinstance(x, type | FunctionType)) and any(
            callable(getattr(type(x), name, None)) for name in (*names, *_OPERATORS)
        ):
            for name in [name for name in own if name not in names and name not in done]:
                done.add(name)  # a library's methods may use any of them, but its other objects are its own
                self._guard(f"{label}.{name}", "{0}[{1}] is {2}", own, name, own[name])
                if isinstance(own[name], list | dict | set | deque | np.ndarray | FunctionType):
                    self._pending.append((f"{label}.{name}", own[name]))
        # A new attribute may hide a method.
        if own is getattr(x, "__dict__", None) and (
            type(x) is not FunctionType or "user" in self._reflecting
        ):
            self._count(label, own)
        for cls in classes:
            if owner(cls.__module__) == "user":
                self._count(f"the class {cls.__name__}", self._namespace(cls))
        for name in names:
            if name not in done:
                done.add(name)
                self._attribute(f"{label}.{name}", x, name, own, classes)
        return None

    def _attribute(self, label: str, x: Any, name: str, own: Mapping[str, Any], classes: list[type]) -> None:
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        place = f"{{0}}.{name}" if plain else "getattr({0}, {1})"
        if type(own.get(name)) is bool:
            return self.guards.append(Guard(label, f"{place} is {{2}}", (x, name, own[name]), flag=True))
        if name in own:
            return self._pin(label, place, x, name, own[name])
        for cls in classes:  # all of them, for super()
            member = vars(cls).get(name, _ABSENT)
            if isinstance(member, MemberDescriptorType):
                if hasattr(x, name):
                    self._pin(label, place, x, name, getattr(x, name))
                else:
                    self._guard(label, "not hasattr({0}, {1})", x, name)
            elif member is _ABSENT:
                continue
            elif not hasattr(type(member), "__get__"):
                return self._pin(label, place, x, name, inspect.getattr_static(x, name))
            elif owner(cls.__module__) == "user":
                self._pin(label, "{0}[{1}]", self._namespace(cls), name, member)
            else:
                self._pending.append((label, member))
        return None

    def _namespace(self, cls: type) -> Any:
        """One view for each class, since `vars` makes a new one each time."""
        return self.reached.setdefault(-id(cls), vars(cls))

    def _module(self, label: str, module: ModuleType, done: set[str]) -> None:
        whose = owner(module.__name__)
        names = [*self._names["user"], *(self._names["nn"] if whose == "nn" else ())]
        if whose == "user" and "user" in self._reflecting:
            names += _plain_names(vars(module))
            self._count(label, vars(module))
        for name in names:
            if name in done or name.startswith("__"):
                continue
            done.add(name)
            lazy = (
                whose == "nn"
                and name in getattr(module, "__all__", ())
                or (module is np and name == "random")
            )
            value = getattr(module, name) if lazy else vars(module).get(name, _ABSENT)
            if whose == "user" and value is not _ABSENT:
                self._pin(f"{label}.{name}", "{0}[{1}]", vars(module), name, value)
            elif whose == "nn" and isinstance(value, FunctionType | ModuleType | type):
                self._pending.append((f"{label}.{name}", value))
            elif isinstance(value, ModuleType) or _is_random(value := getattr(value, "__self__", None)):
                self._pending.append((f"{label}.{name}" if isinstance(value, ModuleType) else label, value))


def _state(generator: Any) -> Any:
    return object() if isinstance(generator, random.SystemRandom) else pickle.dumps(generator)
