"""A copy of a recorded graph, on which backward passes can be tried without touching the user's Tensors."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from ...extend import peek
from ...formulas.naming import Graph
from ...graph import Node
from ...inspection import pullback
from ...ops import OPS
from ...ops.results import is_record
from ...tensor import Tensor
from ...transforms.runs import gradients
from ..problem import Array

Gradients = dict[Node, Array]
SOONER = "call check_backward straight after the forward pass"


def _varies(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and not is_record(x)


class Replay:
    """`gradients` are those of the result, for each node that varies with a parameter or an `asked` node.

    With `side`, an operand that is exactly 0 lies a hair to that side: courses differ on ReLU's slope there.
    """

    def __init__(self, graph: Graph, asked: Collection[Node], side: int = 0) -> None:
        self.graph, self.side = graph, side
        self.copies: dict[Node, Any] = {}
        self.uses: dict[Node, list[tuple[Node, int]]] = {node: [] for node in graph.nodes}
        for node in graph.nodes:
            self.copies[node] = self._copy(node, node in asked)
            for k, source in enumerate(graph.inputs[node]):
                self.uses[source].append((node, k))
        self.varying = [node for node, t in self.copies.items() if _varies(t)]
        self.copies[graph.root].backward(retain_graph=True)
        found = {node: self.copies[node].grad for node in self.varying}
        self.gradients: Gradients = {
            node: np.zeros(node.shape) if g is None else np.asarray(g, float) for node, g in found.items()
        }

    def _copy(self, node: Node, asked: bool) -> Any:
        inputs = [self.copies[x] for x in self.graph.inputs[node]]
        if node.op and (
            any(isinstance(x, Tensor) for x in inputs) or (inputs and node.known_value() is None)
        ):
            value = node.op.record(*(self._aside(x, node) for x in inputs), **node.params)
        elif (value := node.known_value()) is None:
            value = peek(node.owner()) if node.owner else None  # the user may still hold it
            if value is None or np.shape(value) != node.shape:
                raise ValueError(
                    f"backward() has released {self.name(node)}, of shape {node.shape}: {SOONER}"
                )
        if getattr(value, "requires_grad", False) or not (asked or node.requires_grad):
            return value
        return Tensor(peek(value), requires_grad=True)

    def _aside(self, x: Any, user: Node) -> Any:
        if not (self.side and _varies(x) and x.shape == user.shape):
            return x
        hair = np.sqrt(np.finfo(x.dtype).tiny)
        zero = abs(peek(x)) < 2**20 * hair  # or what the steps before have made of a hair
        return x + np.where(zero, self.side * hair - peek(x), 0).astype(x.dtype)

    def name(self, node: Node) -> str:
        return self.graph.names.get(node) or ("an unnamed array" if node.shape else "an unnamed number")

    def value(self, node: Node) -> Array:
        return np.asarray(peek(self.copies[node]))

    def passed_back(self, node: Node, change: Array) -> Gradients:
        """How the gradients of `node`, and of all that led to it, change if its own changes by `change`."""
        earlier = self.varying[: self.varying.index(node)] if node.op else []
        seed = np.asarray(change, self.copies[node].dtype)[()]
        found = gradients(self.copies[node], seed, [self.copies[x] for x in earlier]) if earlier else []
        return {x: g for x, g in zip(earlier, found) if np.any(g)} | {node: change}

    def operands(self, step: Node) -> list[Array]:
        """The result of `step` and then its inputs, as its rules take them."""
        return [peek(self.copies[x]) for x in (step, *self.graph.inputs[step])]

    def share(self, step: Node, k: int, upstream: Array, operands: list[Array] | None = None) -> Array:
        """What `step` passes back to its input `k`."""
        assert step.op is not None
        g = np.asarray(upstream, float)[()]
        return np.asarray(pullback(step.op, k, g, operands or self.operands(step), step.params), float)

    def scaled_input(self, step: Node) -> tuple[Node, Array] | None:
        """If `step` only multiplies or divides by a constant: its other input, and the factor."""
        varying = [k for k, x in enumerate(self.graph.inputs[step]) if x in self.gradients]
        if (step.op is OPS["multiply"] and len(varying) == 1) or (
            step.op is OPS["divide"] and varying == [0]
        ):
            source = self.graph.inputs[step][varying[0]]
            if source.shape == step.shape:
                return source, self.share(step, varying[0], np.ones(step.shape))
        return None
