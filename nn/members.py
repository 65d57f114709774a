"""Finding what an object holds: in its attributes, and in lists and dicts at any depth."""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NamedTuple

Pairs = Iterable[tuple[Any, Any]]

_ATOMS = frozenset({int, float, bool, str, NoneType})  # most attributes: they hold nothing to look for


class Found(NamedTuple):
    path: str  # such as "blocks.0"
    item: Any
    holder: Any  # the list or dict that it lies in, or None for an attribute
    key: Any


def contents(x: object) -> Pairs:
    """The keys and items of a list, a dict, a namespace or the like. Anything else has none."""
    if isinstance(x, Mapping):
        return x.items()
    return enumerate(x) if isinstance(x, list | tuple | deque) else fields(x)


def search(
    pairs: Pairs,
    wanted: Callable[[Any], bool],
    look_into: Callable[[Any], Pairs] = contents,
    holders: tuple[Any, ...] = (None,),
    prefix: str = "",
) -> Iterator[Found]:
    """The `wanted` items among `pairs`, however deep."""
    for key, item in pairs:
        if type(item) in _ATOMS:
            continue
        if wanted(item):
            yield Found(f"{prefix}{key}", item, holders[-1], key)
        elif (inside := look_into(item)) and not any(item is holder for holder in holders):
            yield from search(inside, wanted, look_into, (*holders, item), f"{prefix}{key}.")


def fields(x: object) -> Pairs:
    """The attributes of a namespace or a dataclass. One that can be called is a layer, and no container."""
    is_record = isinstance(x, SimpleNamespace) or (dataclasses.is_dataclass(x) and not callable(x))
    return getattr(x, "__dict__", {}).items() if is_record else ()


def attributes(x: object) -> Pairs:
    """The attributes of an object of the user's, or of another library's, in slots too."""
    if isinstance(x, type | ModuleType) or type(x).__module__.partition(".")[0] in ("autograd", "nn"):
        return ()
    classes = [vars(cls) for cls in type(x).__mro__ if "__slots__" in vars(cls)]
    slots = [name for cls in classes for name, slot in cls.items() if isinstance(slot, MemberDescriptorType)]
    return [*getattr(x, "__dict__", {}).items(), *((name, getattr(x, name, None)) for name in slots)]


def captured(f: object) -> Pairs:
    """What a function carries: its closure and its defaults, a partial's arguments, a method's object."""
    if is_function(f) and hasattr(f, "__self__"):
        return [("self", f.__self__)]
    if isinstance(f, functools.partial):
        return [*enumerate(f.args), *f.keywords.items()]
    if not isinstance(f, FunctionType):
        return ()
    found: list[tuple[Any, Any]] = [*enumerate(f.__defaults__ or ()), *(f.__kwdefaults__ or {}).items()]
    for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
        with suppress(ValueError):  # the cell is empty
            found.append((name, cell.cell_contents))
    return found


def is_function(x: object) -> bool:
    """Whether `x` is a plain function, as opposed to a class or an object that can be called."""
    named = callable(x) and hasattr(x, "__name__") and not isinstance(x, type)
    return named or isinstance(x, functools.partial)


def function_name(f: Any) -> str:
    if isinstance(f, functools.partial):
        settings = [f"{key}={x!r}" for key, x in sorted(f.keywords.items()) if is_setting(x)]
        return f"{function_name(f.func)}({', '.join([*map(repr, filter(is_setting, f.args)), *settings])})"
    return str(getattr(f, "__name__", type(f).__name__))


def is_setting(x: object) -> bool:
    """Whether `x` is None, a number, a text, or a tuple of those."""
    return all(map(is_setting, x)) if type(x) is tuple else x is None or isinstance(x, int | float | str)
