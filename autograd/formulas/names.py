"""Gives every line and input a name of its own."""

from __future__ import annotations

import copy
import keyword
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count

from ..graph import Node
from ..inspection import last_node
from ..tensor import Tensor
from . import operations as ops
from .naming import Graph

KEYED = re.compile(r'.+\["((?!\d)\w+)"\]')


Unused = dict[Node, dict[str, str]]  # for an operation with several results: field -> the user's name


def unused_results(namespace: Mapping[str, object] | None) -> Unused:
    """After `w, V = eigh(A)` a graph may hold only `w`, and yet its gradient is written with `V`."""
    found: Unused = {}
    for name, x in list((namespace or {}).items()):
        node = last_node(x) if isinstance(x, Tensor) and not str(name).startswith("_") else None
        if node and node.op in (ops.field, ops.whole_field):
            found.setdefault(node.inputs[0], {}).setdefault(node.params["name"], str(name))
    return found


def _shortened(names: dict[Node, str]) -> dict[Node, str]:
    """`parameters["W1"]` is W1, unless something else is too."""
    keys = {name: found[1] if (found := KEYED.fullmatch(name)) else name for name in names.values()}
    claims = Counter(keys.values())
    free = {name: key for name, key in keys.items() if claims[key] == 1 and not keyword.iskeyword(key)}
    return {node: free.get(name, name) for node, name in names.items()}


class Names:
    """The user's names, numbered where several nodes share one, and new names that clash with none."""

    def __init__(self, graph: Graph) -> None:
        names = _shortened(graph.names)
        self._taken = {*graph.names.values(), *names.values(), *graph.made_up.values()}
        self._numbers: dict[str, Iterator[int]] = {}
        uses = Counter(names.values())
        self.of: dict[Node, str] = {
            node: name if uses[name] == 1 else self.numbered(f"{name}_")
            for node in graph.nodes
            if (name := names.get(node))
        }

    def fork(self) -> Names:
        """Names that go on from these, and take none away from them."""
        other = copy.copy(self)
        other._taken, other._numbers = set(self._taken), {}
        return other

    def first_free(self, *wishes: str) -> str:
        for name in wishes:
            if name not in self._taken:
                self._taken.add(name)
                return name
        return self.numbered(f"{wishes[-1]}_")

    def numbered(self, stem: str) -> str:
        names = (f"{stem}{i}" for i in self._numbers.setdefault(stem, count(1)))
        return self.first_free(next(name for name in names if name not in self._taken))
