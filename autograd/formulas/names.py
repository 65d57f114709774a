"""Gives every line and input a name of its own."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from itertools import count

from ..graph import Node
from .naming import Graph


class Names:
    """The user's names, numbered where several nodes share one, and new names that clash with none."""

    def __init__(self, graph: Graph) -> None:
        self._taken = {*graph.names.values(), *graph.made_up.values()}
        self._numbers: dict[str, Iterator[int]] = {}
        uses = Counter(graph.names.values())
        self.of: dict[Node, str] = {
            node: name if uses[name] == 1 else self.numbered(f"{name}_")
            for node in graph.nodes
            if (name := graph.names.get(node))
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
