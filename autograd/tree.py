"""Values in containers: lists, tuples, dicts and dataclasses, nested to any depth."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any


@functools.lru_cache(256)  # looking for an attribute that a class lacks is slow
def _has_fields(cls: object) -> bool:
    return hasattr(cls, "__dataclass_fields__")


def is_dataclass(x: object) -> bool:
    """Whether `x` is an instance of one, and only holds data. One that can be called is a model."""
    cls: Any = type(x)
    return _has_fields(cls) and not callable(x)


def is_container(x: object) -> bool:
    return isinstance(x, (list, tuple, dict)) or is_dataclass(x)


def attributes(x: Any, static: bool = False) -> dict[str, Any]:
    """A dataclass's contents, or else its settings: the fields with `metadata={"static": True}`."""
    marked = {field.name: bool(field.metadata.get("static")) for field in dataclasses.fields(x)}
    names = marked | {name: marked.get(name, False) for name in getattr(x, "__dict__", ())}
    return {name: getattr(x, name) for name, mark in names.items() if mark == static and hasattr(x, name)}


def children(tree: Any) -> dict[Any, Any]:
    """What a container holds, by position, key or name."""
    if isinstance(tree, (list, tuple)):
        return dict(enumerate(tree))
    return tree if isinstance(tree, dict) else attributes(tree)


def with_children(tree: Any, items: list[Any]) -> Any:
    """A container like `tree` that holds `items` instead."""
    if isinstance(tree, (list, tuple)):
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update(dict(zip(tree, items)))
        return mapped
    twin = copy.copy(tree)  # without __init__, which may check values that a gradient need not have
    for name, item in zip(attributes(tree), items):
        object.__setattr__(twin, name, item)
    return twin


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to everything in it that is not a container."""
    if not is_container(tree):
        return function(tree)
    items = tree if isinstance(tree, (list, tuple)) else children(tree).values()
    return with_children(tree, [map_leaves(function, item) for item in items])


def leaves_with_paths(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf in order, with the subscripts that reach it, such as `[0]['W']`."""
    if not is_container(tree):
        yield path, tree
        return
    dotted = not isinstance(tree, (list, tuple, dict))
    for key, item in children(tree).items():
        yield from leaves_with_paths(item, f"{path}.{key}" if dotted else f"{path}[{key!r}]")


def leaves(tree: Any) -> list[Any]:
    if not is_container(tree):
        return [tree]
    items = tree if isinstance(tree, (list, tuple)) else children(tree).values()
    return [leaf for item in items for leaf in leaves(item)]


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    supply = iter(new_leaves)
    return map_leaves(lambda _: next(supply), tree) if is_container(tree) else next(supply)


def filler(tree: Any, places: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    """A function from new leaves for these places to such a tree. Containers with none of them are shared."""
    order, counter = {place: i for i, place in enumerate(places)}, itertools.count()

    def plan(part: Any) -> Callable[[Sequence[Any]], Any] | None:
        if not is_container(part):
            return operator.itemgetter(order[place]) if (place := next(counter)) in order else None
        plans = [(plan(item), item) for item in children(part).values()]
        if not any(fill for fill, _ in plans):
            return None
        return lambda new: with_children(part, [fill(new) if fill else item for fill, item in plans])

    return plan(tree) or (lambda _: tree)


def numbers(tree: Any) -> list[Any]:
    """The leaves other than None, which stands for nothing."""
    return [x for x in leaves(tree) if x is not None]


def with_numbers(tree: Any, new_numbers: Iterable[Any]) -> Any:
    supply = iter(new_numbers)
    if tree is not None and not is_container(tree):
        return next(supply)
    return map_leaves(lambda x: None if x is None else next(supply), tree)
