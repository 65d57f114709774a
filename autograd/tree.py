"""Nested lists, tuples and dicts of values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

CONTAINERS = (list, tuple, dict)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to everything in it that is not a list, tuple or dict."""
    if not isinstance(tree, CONTAINERS):
        return function(tree)
    if isinstance(tree, dict):
        mapped = tree.copy()
        mapped.update({key: map_leaves(function, item) for key, item in tree.items()})
        return mapped
    items = [map_leaves(function, item) for item in tree]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves_with_paths(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf in order, with the subscripts that reach it, such as `[0]['W']`."""
    if isinstance(tree, CONTAINERS):
        for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves_with_paths(item, f"{path}[{key!r}]")
    else:
        yield path, tree


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, CONTAINERS):
        return [tree]
    return [leaf for item in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(item)]


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    supply = iter(new_leaves)
    return map_leaves(lambda _: next(supply), tree) if isinstance(tree, CONTAINERS) else next(supply)
