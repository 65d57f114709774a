"""Whether a cost is a mean, however it was spelled, and over how many examples."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..graph import Node
from . import operations as ops
from .naming import Graph

MAX_SEARCHED = 200  # steps from the cost that are searched
PASS_ON = (ops.sum, ops.negative, ops.reshape, ops.astype)
GATHER = (ops.add, ops.subtract, ops.getitem)


class Mean(NamedTuple):
    m: int
    examples: frozenset[Node]  # the intermediates that hold a value for each example, or lie between such
    scalings: tuple[Node, ...]  # the products and quotients by which a sum became the mean


class Summand(NamedTuple):
    """Each entry of `node` enters the cost times `factor`."""

    node: Node
    factor: float
    averaged: bool  # by mean() itself
    scalings: tuple[Node, ...]


def find_mean(graph: Graph) -> Mean | None:
    if len(graph.roots) > 1 or math.prod(graph.root.shape) != 1:
        return None
    from_data: set[Node] = set()
    for node in graph.nodes:
        if (node.shape and not node.requires_grad) or not from_data.isdisjoint(graph.inputs[node]):
            from_data.add(node)
    parameters = {n for node in graph.nodes if node.op is None and node.requires_grad for n in node.shape}
    for summand in _summands(graph):
        # The mean of the squared weights is not over examples.
        if (summand.node in from_data or not from_data) and (axes := _examples(graph, summand, parameters)):
            computed = [x for x in from_data or graph.nodes if x.op and x is not graph.root]
            layouts = [Counter(x) for x in {tuple(axes), *_unflattened(graph, math.prod(axes))}]
            examples = _and_between(
                graph, {x for x in computed if any(y <= Counter(x.shape) for y in layouts)}
            )
            return Mean(math.prod(axes), examples, () if summand.averaged else summand.scalings)
    return None


def _and_between(graph: Graph, nodes: set[Node]) -> frozenset[Node]:
    """These nodes, and those on a way from one to another, such as a batch's mean or one round of a loop."""
    after, before = set(nodes), set(nodes)
    for node in graph.nodes:
        if not after.isdisjoint(graph.inputs[node]):
            after.add(node)
    for node in reversed(graph.nodes):
        if node in before:
            before.update(graph.inputs[node])
    return frozenset(after & before)


def _unflattened(graph: Graph, m: int) -> Iterator[tuple[int, ...]]:
    """The axes that a reshape runs together into one of `m` examples, such as a batch's and a sequence's."""
    for node in graph.nodes:
        if node.op is ops.reshape and node.shape[:1] == (m,):
            shape = graph.inputs[node][0].shape
            yield from (shape[:k] for k in range(2, len(shape) + 1) if math.prod(shape[:k]) == m)


def _summands(graph: Graph) -> Iterator[Summand]:
    stack = [Summand(graph.root, 1.0, False, ())]
    for _ in range(MAX_SEARCHED):
        if not stack:
            return
        node, factor, averaged, scalings = summand = stack.pop()
        op, inputs = node.op, graph.inputs[node]
        varying = [x for x in inputs if x.requires_grad]
        if op is ops.mean:
            stack.append(Summand(inputs[0], factor * _size(node) / max(_size(inputs[0]), 1), True, scalings))
        elif op in PASS_ON or (op in GATHER and all(_size(x) == 1 for x in inputs)):
            stack += [summand._replace(node=x) for x in reversed(varying)]
        elif op in (ops.multiply, ops.divide) and (scale := _scale(node, inputs)) is not None:
            stack.append(Summand(varying[0], factor * scale, averaged, (*scalings, node)))
        else:
            yield summand._replace(factor=abs(factor))


def _size(node: Node) -> int:
    return math.prod(node.shape)


def _scale(node: Node, inputs: tuple[Node, ...]) -> float | None:
    """The constant by which a product or a quotient scales its other operand."""
    for x, by in (inputs, inputs[::-1]) if node.op is ops.multiply else (inputs,):
        if x.requires_grad and not by.requires_grad and not by.shape and (value := float(by.known_value())):
            return value if node.op is ops.multiply else 1 / value
    return None


def _examples(graph: Graph, summand: Summand, parameters: set[int]) -> list[int]:
    """The sizes of the axes along which the examples lie; none if this is no mean."""
    node, factor, averaged, _ = summand
    shape = node.shape
    if node.op is ops.matmul and _size(node) == 1:  # a sum, written as a product
        shape = graph.inputs[node][0].shape[-1:]
    axes = [n for n in shape if n != 1]
    if 0 in axes:
        return []
    others = [n for n in axes if n not in parameters]
    if averaged:
        counted = [n for n in axes if math.isclose(factor * n, 1)]  # the rest were summed over
        return others or counted[:1] or axes or [1][: len(shape)]
    if factor == 0.5 and _is_square(graph, node):  # half a squared error, even of two entries
        return []
    for share in (1, 0.5):  # 1 / m, or 1 / (2 * m)
        for found in ([n] for n in others + axes):
            if math.isclose(factor * found[0], share, rel_tol=1e-6):
                return found
        if axes and math.isclose(factor * math.prod(axes), share, rel_tol=1e-6):
            return others or axes
    return []


def _is_square(graph: Graph, node: Node) -> bool:
    inputs = graph.inputs[node]
    return node.op in (ops.square, ops.power) or (len(inputs) == 2 and inputs[0] is inputs[1])
