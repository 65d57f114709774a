"""A graph without the steps by which a distribution guards the ends of its support."""

from __future__ import annotations

import copy

import numpy as np

from ..graph import Node, ancestors
from . import operations as ops
from .naming import Graph


def _is_idle_guard(node: Node) -> bool:
    if node.op is not ops.where or node.inputs[0].op is not ops.usually:
        return False
    condition, value, _ = node.inputs
    held = condition.known_value()
    fits = (value.shape, value.requires_grad) == (node.shape, node.requires_grad)
    return fits and held is not None and bool(np.all(held))


def without_idle_guards(graph: Graph) -> Graph:
    """Each guard that let all of its value through is replaced by that value. With none, this is `graph`."""
    instead: dict[Node, Node] = {}
    for node in filter(_is_idle_guard, graph.nodes):
        value = graph.inputs[node][1]
        instead[node] = instead.get(value, value)
    if not instead:
        return graph
    inputs = {node: tuple(instead.get(x, x) for x in xs) for node, xs in graph.inputs.items()}
    plain = copy.copy(graph)
    plain.made_up = graph.made_up  # so that t1 is still the picture's t1
    plain.roots = [instead.get(x, x) for x in graph.roots]
    plain.nodes = ancestors(plain.roots, inputs.__getitem__)
    plain.inputs = {node: inputs[node] for node in plain.nodes}
    plain.names = {instead.get(x, x): name for x, name in graph.names.items()}
    return plain
