"""A recorded graph as the user wrote it, and what the user calls its nodes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from ..graph import Node, ancestors
from ..inspection import last_node
from ..tensor import Tensor
from ..tree import leaves_with_paths

NOT_THE_USERS = re.compile(r"_+\d*|_[dio]h|__\w+__|In|Out")  # what Python and IPython put in a namespace
PLAIN = (int, float, str)  # a list may have millions of these
MAX_DEPTH = 6  # how far to look into lists, dicts and models


Results = Tensor | list[Any] | tuple[Any, ...] | dict[Any, Any]


class Graph:
    """The nodes that led to `results`, with one leaf for each array however often it was used.

    `results` is a Tensor, or a tuple, list or dict of them, and `roots` are their nodes, in that order.
    `nodes` is oldest first. `inputs[node]` are a node's operands among them. `names` has the nodes that
    have a name: a key of `results`, their own, or one from the mapping `names`. Two may have the same name.
    """

    def __init__(self, results: Results, names: Mapping[str, Any] | None = None) -> None:
        tensors = _tensors_in(results)
        if names is not None and not isinstance(names, Mapping):
            raise TypeError(f"names must be a mapping, such as locals(), not {type(names).__name__}")
        recorded = ancestors([t.node for t in tensors], lambda node: node.inputs)
        self.first_use = _first_uses(recorded)  # for each leaf that was merged away, the one that stays
        self.nodes = [node for node in recorded if node not in self.first_use]
        self.inputs = {node: node.inputs for node in self.nodes}
        if self.first_use:
            for node, inputs in self.inputs.items():
                self.inputs[node] = tuple(self.first_use.get(x, x) for x in inputs)
        self.names = _names_in(names, self.nodes) if names else {}
        for node in recorded:
            if node.name:
                self.names[self.first_use.get(node, node)] = str(node.name)
        self.roots = list(dict.fromkeys(self.first_use.get(t.node, t.node) for t in tensors))
        if isinstance(results, dict):
            for key, value in results.items():
                for path, t in leaves_with_paths(value, str(key)):
                    self.names[self.first_use.get(t.node, t.node)] = path

    @property
    def root(self) -> Node:
        """The last result, which is the only one as a rule."""
        return self.roots[-1]

    @cached_property
    def made_up(self) -> dict[Node, str]:
        """A name for each node that has none, which is the same in pictures and in formulas.

        Steps are t1, t2, ... in the order in which they ran, parameters p1, p2, ... and data c1, c2, ...
        A bare number gets no name, and a name that the user has taken is skipped.
        """
        taken = set(self.names.values())
        supply = {stem: _numbered(stem, taken) for stem in "tpc"}
        return {
            node: next(supply["t" if node.op else "p" if node.requires_grad else "c"])
            for node in self.nodes
            if node not in self.names and not self.is_number(node)
        }

    def is_number(self, node: Node) -> bool:
        """Whether it is a bare number, which is written into the step that uses it."""
        plain = node.op is None and not (node.shape or node.owner or node.requires_grad)
        return plain and node not in self.names and node not in self.roots


def _tensors_in(results: Results) -> list[Tensor]:
    found = list(leaves_with_paths(results))
    if not found:
        raise ValueError(f"expected at least one Tensor, but the {type(results).__name__} is empty")
    for path, x in found:
        if not isinstance(x, Tensor):
            raise TypeError(
                f"expected a Tensor, such as the loss, not {type(x).__name__}{path and f' at {path}'}: "
                "only results computed from Tensors have a graph"
            )
    return [x for _, x in found]


def _numbered(stem: str, taken: set[str]) -> Iterator[str]:
    return (name for i in count(1) if (name := f"{stem}{i}") not in taken)


def _first_uses(nodes: list[Node]) -> dict[Node, Node]:
    """Each use of a plain array has its own leaf. They are one, unless it was refilled in between."""
    latest: dict[int, Node] = {}
    merged = {}
    for node in nodes:
        if node.op is None and node.owner:
            # An object has one weak reference, which tells it from others even after it has gone.
            first = latest.get(id(node.owner))
            if first is not None and _alike(first, node):
                merged[node] = first
            else:
                latest[id(node.owner)] = node
    return merged


def _alike(a: Node, b: Node) -> bool:
    if (a.shape, a.dtype, a.requires_grad) != (b.shape, b.dtype, b.requires_grad):
        return False
    x, y = a.known_value(), b.known_value()
    if x is None or y is None:
        return not a.requires_grad  # a parameter only gets a new leaf when it changes
    return x is y or np.asarray(x).tobytes() == np.asarray(y).tobytes()


def _names_in(namespace: Mapping[str, Any], nodes: list[Node]) -> dict[Node, str]:
    """Of a node's aliases, the variable that was defined first; else its place in a list, dict or model."""
    present = set(nodes)
    by_owner: dict[int, list[Node]] = {}
    for node in nodes:
        if node.op is None and node.owner and (owner := node.owner()) is not None:
            by_owner.setdefault(id(owner), []).append(node)

    def nodes_of(x: Any) -> list[Node]:
        if isinstance(x, Tensor) and last_node(x).op is not None:
            return [last_node(x)] if last_node(x) in present else []
        return by_owner.get(id(x)) or (
            [last_node(x)] if isinstance(x, Tensor) and last_node(x) in present else []
        )

    variables = [(str(k), v) for k, v in list(namespace.items()) if not NOT_THE_USERS.fullmatch(str(k))]
    variables.sort(key=lambda item: item[0].startswith("_"))
    has_variable = {node for _, value in variables for node in nodes_of(value)}
    names: dict[Node, str] = {}
    seen = {id(namespace)}
    for name, value in variables:
        found = [(node, path) for path, x in _contents(name, value, seen, MAX_DEPTH) for node in nodes_of(x)]
        # `[W1, b1]` only gathers variables. But where a list is how its items are known, a later
        # variable, such as that of `for W in weights`, should not make the last item the odd one out.
        if any(path == name or node not in has_variable for node, path in found):
            for node, path in found:
                names.setdefault(node, path)
    return names


def _contents(path: str, value: Any, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    """The Tensors and arrays in `value`, each with the Python that reaches it."""
    if hasattr(type(value), "__array__"):
        yield path, value
    elif depth and _holds_others(type(value)) and id(value) not in seen:
        seen.add(id(value))
        if hasattr(value, "_asdict") or not isinstance(value, (list, tuple, dict)):
            attributes = value._asdict() if hasattr(value, "_asdict") else getattr(value, "__dict__", {})
            parts = [(f".{key}", item) for key, item in attributes.items()]
        else:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            parts = [(_subscript(key), item) for key, item in items if not isinstance(item, PLAIN)]
        for step, item in parts:
            yield from _contents(path + step, item, seen, depth - 1)


def _holds_others(kind: type) -> bool:
    """A model is anything with `parameters()`."""
    return issubclass(kind, (list, tuple, dict)) or callable(getattr(kind, "parameters", None))


def _subscript(key: Any) -> str:
    return f"[{json.dumps(key, ensure_ascii=False) if isinstance(key, str) else repr(key)}]"
