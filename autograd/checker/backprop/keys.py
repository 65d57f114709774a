"""Which node each key, such as "dW2", is about, and what `derive` calls its gradient."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...formulas.naming import Graph
from ...graph import Node
from ...inspection import last_node
from ...tensor import Tensor
from ..report import listed

PREFIXES = ("d", "grad_", "")


def spellings(name: str) -> list[str]:
    """`cache["Z1"]` and `self.Z1` are also known as Z1, and so is `Z[1]`."""
    last = re.sub(r""".*(?:\[["'](\w+)["']\]|\.([^\W\d]\w*))$""", r"\1\2", name)
    return list(dict.fromkeys([name, name.replace('"', "'"), last, re.sub(r"\W", "", name)]))


def _stems(key: str) -> list[str]:
    return [key.removeprefix(prefix) for prefix in PREFIXES if key.startswith(prefix)]


def _called(stem: str, graph: Graph) -> list[Node]:
    exactly = [node for node, name in graph.names.items() if name == stem]
    return exactly or [node for node, name in graph.names.items() if stem in spellings(name)]


def with_aliases(keys: Iterable[str], graph: Graph, names: Mapping[str, Any]) -> Mapping[str, Any]:
    """A Tensor may have two names, as a loop's `Z` is also `cache["Z3"]`. A key's then comes first."""
    wanted = {_stems(key)[0] for key in keys if not any(_called(stem, graph) for stem in _stems(key))}
    aliases: dict[str, Any] = {}
    for name, value in list(names.items()) if wanted else ():
        items = value.items() if isinstance(value, dict) else enumerate(value) if type(value) is list else ()
        for path, x in [
            (str(name), value),
            *((f"{name}[{key!r}]", x) for key, x in items if hasattr(x, "shape")),
        ]:
            aliases |= {
                stem: x
                for stem in wanted.intersection(spellings(path))
                if stem not in aliases or isinstance(x, Tensor)
            }
    return {**aliases, **names, **aliases}


def node_of(key: str, graph: Graph, names: Mapping[str, Any]) -> Node:
    stems = _stems(key)
    for stem in stems:
        found = _called(stem, graph)
        if isinstance(held := names.get(stem), Tensor) and last_node(held) in found:
            return last_node(held)  # as after `Z += b`, which leaves the name on both values
        if len(found) > 1:
            raise ValueError(
                f"{key!r} is ambiguous, for {len(found)} Tensors go by the name {stem}: give each its own"
            )
        if found:
            return found[0]
    known = [name for node, name in graph.names.items() if node.requires_grad]
    raise ValueError(
        f"{key!r} is the gradient of {stems[0]}, but nothing of that name led to the cost. "
        + (f"The names are {listed(known, 40)}. " if known else "")
        + f'Pass names=locals(), or write {stems[0]}.named("{stems[0]}") in the forward pass.'
    )


def line_of(node: Node, graph: Graph, lines: Mapping[str, str]) -> str | None:
    """The key of a derivation that holds the gradient of `node`. It numbers Tensors that share a name."""
    if not (name := graph.names.get(node)) or not node.requires_grad:
        return None
    namesakes = [x for x in graph.nodes if graph.names.get(x) == name]
    known = spellings(name) if len(namesakes) == 1 else [f"{name}_{namesakes.index(node) + 1}"]
    return next((key for s in known for key in (f"grad_{s}", f"d{s}") if key in lines), None)


def backward_order(graph: Graph, uses: Mapping[Node, list[tuple[Node, int]]]) -> dict[Node, tuple[int, int]]:
    """Keys to sort by. As on paper, a layer's parameters come straight after the layer's own line."""
    place = {node: k for k, node in enumerate(graph.nodes)}
    line: dict[Node, int] = {}  # the place of the last named node that each one's gradient waits for
    for node in reversed(graph.nodes):
        waits = [place[step] if step in graph.names else line[step] for step, _ in uses[node]]
        line[node] = min(waits, default=place[node])
    return {
        node: (-place[node], 0) if node.op else (-line[node], min(place[step] for step, _ in uses[node]))
        for node in graph.nodes
    }
