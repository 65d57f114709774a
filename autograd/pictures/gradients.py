"""The gradients that a picture shows, and what they are the gradients of."""

from __future__ import annotations

import math

import numpy as np

from .. import inspection
from ..graph import Node
from ..mode import using
from ..ops import Value
from ..tensor import Tensor
from .steps import Steps


class Gradients:
    """Call it with a node for its gradient, or None if that is not known.

    The backward pass starts from the `results` that no other result is computed from. `goal` is what it
    differentiates: `J`, or `sum(y)` for an array, or None if a `backward()` brought gradients from elsewhere.
    """

    def __init__(self, steps: Steps, even_before_backward: bool) -> None:
        self.results = [x for x in steps.graph.roots if x.requires_grad and not steps.uses[x]]
        left = {x: inspection.gradients(x, False) for x in self.results}
        reached = [x for x in self.results if left[x](x) is not None]
        foreign = [x for x in reached if not np.all(left[x](x) == 1)]
        if not even_before_backward:
            self.results = reached
        elif reached != self.results:
            foreign = reached = []

        terms = [steps.name(x) if _is_one_number(x) else f"sum({steps.name(x)})" for x in self.results]
        self.goal = None if foreign else f"({' + '.join(terms)})" if len(terms) > 1 else "".join(terms)
        self.is_summed = len(terms) > 1 or not all(map(_is_one_number, self.results))

        self._gradient: inspection.Gradients = lambda node: None
        if foreign or (reached and len(self.results) == 1):
            self._gradient = left[(foreign or reached)[0]]
        if self.results and not foreign and (self.is_summed or not reached):
            total = _sum_of(self.results) if self.is_summed else self.results[0]
            if total and (worked_out := inspection.gradients(total, True))(total) is not None:
                self._gradient = worked_out

    def __call__(self, node: Node) -> Value:
        return self._gradient(node)


def _is_one_number(node: Node) -> bool:
    return math.prod(node.shape) == 1


def _sum_of(results: list[Node]) -> Node | None:
    """A new node that adds up all their entries; None if one has been released."""
    tensors = [Tensor.of(value, x) for x in results if (value := x.known_value()) is not None]
    if len(tensors) < len(results):
        return None
    with using(recording=True), np.errstate(all="ignore"):
        total: Tensor = sum([t.sum() for t in tensors[1:]], tensors[0].sum())
    return total.node
