"""The part of a graph that lies between some sources and a result."""

from __future__ import annotations

from collections.abc import Sequence

from ..backward import needing_gradients
from ..graph import Node, by_order


def descending_from(sources: Sequence[Node], nodes: list[Node]) -> list[Node]:
    """Those of `nodes`, which are oldest first, that depend on one of `sources`."""
    path, reached = [], set(sources)
    for node in nodes:
        if node in reached or not reached.isdisjoint(node.sources):
            reached.add(node)
            path.append(node)
    return path


def between(sources: Sequence[Node], root: Node) -> list[Node]:
    """The nodes on a path from one of `sources` to `root`, oldest first."""
    first = min(map(by_order, sources), default=root.order)
    return descending_from(sources, needing_gradients(root, first))
