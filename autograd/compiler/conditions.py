"""Quick tests that a variable, an array or a container is still as it was."""

from __future__ import annotations

import functools
import inspect
import operator
import pickle
import random
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..tree import is_dataclass, leaves_with_paths, map_leaves
from .source import Source, identity, same

MAX_PINNED_ITEMS = 8  # a longer container is tested as a whole
_GONE = (AttributeError, LookupError, TypeError, ValueError)  # what a test may raise once things have changed

Labelled = list[tuple[str, object]]


class Guard(NamedTuple):
    label: str
    test: str  # an expression, in which {0}, {1} and so on stand for `objects`
    objects: tuple[Any, ...]
    always: bool = True  # else it only shows whether the function itself changes something
    attribute: bool = False  # whether `objects` begin with an object, an attribute's name, and its value

    def holds(self) -> bool:
        try:
            return bool(_as_function(self.test, len(self.objects))(*self.objects))
        except _GONE:
            return False

    def flipped(self) -> bool:
        """Whether it is of a flag, such as a model's mode, that now has its other value."""
        if not self.attribute or type(self.objects[2]) is not bool:
            return False
        return getattr(self.objects[0], "__dict__", {}).get(self.objects[1]) is (not self.objects[2])


@functools.lru_cache(maxsize=1024)
def _as_function(test: str, count: int) -> Callable[..., object]:
    names = [f"x{i}" for i in range(count)]
    return eval(f"lambda {', '.join(names)}: {test.format(*names)}")  # type: ignore[no-any-return]


def _same_items(container: Collection[object], items: tuple[object, ...]) -> bool:
    return len(container) == len(items) and all(map(operator.is_, container, items))


def _equal_only_if_same(x: Any, depth: int = 3) -> bool:
    """Not so for numbers, since 1 == True, nor for arrays and Tensors, which compare their values."""
    if type(x) in (list, dict):
        items = x.values() if type(x) is dict else x
        return depth > 0 and all(_equal_only_if_same(item, depth - 1) for item in items)
    if is_dataclass(x):  # whose attributes are guarded one by one
        return False
    return x is None or type(x) is str or inspect.getattr_static(type(x), "__eq__") is object.__eq__


def _contents(table: object) -> bytes:
    array = np.asarray(table)
    labels = [list(getattr(table, axis, ())) for axis in ("columns", "index") if hasattr(table, "iloc")]
    return pickle.dumps((table if isinstance(table, np.ndarray) else array, labels))


def is_generator(x: object) -> bool:
    if isinstance(x, random.Random):
        return not isinstance(x, random.SystemRandom)  # which has no state
    return type(x).__module__.startswith("numpy.random") and not callable(x)


def random_state(generator: object) -> Hashable:
    return generator.getstate() if isinstance(generator, random.Random) else pickle.dumps(generator)


class Conditions:
    """A growing list of guards. The methods that add some return the objects that those lead to."""

    def __init__(self, earlier: Conditions | None) -> None:
        self.guards: list[Guard] = []
        self.cost = 0.0  # of all the tests, in rough microseconds
        self.copies: dict[int, bytes] = {}  # of arrays; those that are still right are shared with `earlier`
        self._earlier = earlier.copies if earlier else {}
        self._known: set[tuple[int, Hashable]] = set()

    def failing(self) -> list[Guard]:
        return [guard for guard in self.guards if not guard.holds()]

    def flipped(self) -> list[tuple[Any, ...]]:
        """The flags that have changed: (holder, name, old value) for each."""
        return [guard.objects[:3] for guard in self.guards if guard.flipped()]

    def source(self) -> Source:
        source = Source("g")
        tests = [source.fill(guard.test, *guard.objects) for guard in self.guards if guard.always]
        source.add("try:")
        source.lines += [f" if not ({test}): return MISS" for test in tests] or [" pass"]
        source.add("except {}: return MISS", _GONE)
        return source

    def add(
        self, label: str, test: str, *objects: object, always: bool = True, attribute: bool = False
    ) -> None:
        self.guards.append(Guard(label, test, objects, always, attribute))
        self.cost += 0.03 + sum([len(x) for x in objects if type(x) is bytes]) / 10_000

    def _is_new(self, holder: object, key: Hashable) -> bool:
        known = (id(holder), key) in self._known
        self._known.add((id(holder), key))
        return not known

    def pin(
        self, label: str, place: str, holder: object, key: object, value: object, attribute: bool = False
    ) -> Labelled:
        """`place`, an expression in the holder {0} and the key {1}, keeps `value`."""
        if not self._is_new(holder, identity(key)):
            return []
        by_value = f" or {{3}}({place}, {{2}})" if type(identity(value)) is tuple else ""
        self.add(label, f"{place} is {{2}}{by_value}", holder, key, value, same, attribute=attribute)
        return [(label, value)]

    def pin_length(self, label: str, x: Collection[object]) -> None:
        if self._is_new(x, len):
            self.add(label, f"len({{0}}) == {len(x)}", x)

    def pin_array(self, label: str, x: object) -> Labelled:
        if type(x) is not np.ndarray or x.dtype.kind not in "fiubO":
            self.add(label, "{0}({1}) == {2}", _contents, x, self._copy(x, _contents(x)))
        elif x.dtype.kind == "O":
            self.add(label, "{0}({1}.ravel(), {2})", _same_items, x, tuple(x.flat))
            return [(label, item) for item in x.flat]
        else:
            rows = x.T if x.flags.f_contiguous else x
            test = f"{{0}}.shape == {x.shape} and {{0}}.dtype is {{3}} and "
            test += "{1}.startswith({2})" if rows.flags.c_contiguous else "{1} == {2}.tobytes()"  # no copy
            self.add(label, test, x, self._copy(x, rows.tobytes()), rows, x.dtype)
        return []

    def _copy(self, x: object, data: bytes) -> bytes:
        old = self._earlier.get(id(x))
        return self.copies.setdefault(id(x), old if old is not None and old == data else data)

    def pin_items(self, label: str, x: Any) -> Labelled:
        """If `x` is a container."""
        self.cost += len(x) / 50 if isinstance(x, dict | list | deque | set) else 0
        is_table = isinstance(x, dict) or (isinstance(x, Mapping) and not hasattr(x, "__dict__"))
        found = self._pin_keys(label, x) if is_table else []
        if type(x) in (list, dict) and _equal_only_if_same(x):  # one comparison, however deep
            self.add(label, "{0} == {1}", map_leaves(lambda item: item, x), x)
            found += [(label + path, item) for path, item in leaves_with_paths(x)]
        elif isinstance(x, tuple | frozenset):
            found += [(f"{label}[{i}]", item) for i, item in enumerate(x)]
        elif isinstance(x, bytearray | memoryview) or type(x).__module__ == "array":
            self.add(label, "bytes({0}) == {1}", x, bytes(x))
        elif is_table or isinstance(x, list | deque | set):
            pairs = list(x.items() if is_table else enumerate(x))
            if len(x) <= MAX_PINNED_ITEMS and not isinstance(x, set):
                self.pin_length(label, x)
                for key, item in pairs:
                    place = f"{{0}}[{key}]" if type(key) is int else "{0}[{1}]"
                    found += self.pin(f"{label}[{key!r}]", place, x, key, item)
            else:
                test = "{0}({1}.values(), {2})" if is_table else "{0}({1}, {2})"
                self.add(label, test, _same_items, x, tuple(item for _, item in pairs))
                found += [(f"{label}[{key!r}]", item) for key, item in pairs if type(item) is not float]
        return found

    def _pin_keys(self, label: str, table: Mapping[object, object]) -> Labelled:
        """Their order too. This comes before the tests of the items, which would add to a defaultdict."""
        if any(type(key) not in (str, int) for key in table):
            self.add(label, "{0}({1}, {2})", _same_items, table, tuple(table))
            return [(f"a key of {label}", key) for key in table]
        if table:
            self.add(label, "[*{0}] == {1}", table, list(table))
        return []
