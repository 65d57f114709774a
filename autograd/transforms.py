"""Derivatives of functions, as functions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .backward import between, sweep
from .graph import Node
from .ops import Value
from .tensor import Tensor, wrap
from .values import NUMBERS


def _lift(value: Value, node: Node) -> Value:
    return value if type(value) in NUMBERS and not node.requires_grad else wrap(value, node)


def gradients(out: Tensor, seed: Value, sources: Sequence[Tensor], record: bool = False) -> list[Value]:
    """The gradients of `sources`, given that of `out`. No `.grad` changes, and the graph is kept.

    With `record`, the backward pass is itself recorded, and those that depend on a Tensor are Tensors.
    """
    found: dict[Node, Value] = dict.fromkeys(source._current() for source in sources)
    with np.errstate(all="ignore"):
        for node, g in sweep(between(list(found), out._current()), seed, _lift if record else None):
            if node in found:
                found[node] = g
    return [np.zeros(s.shape, s.dtype)[()] if (g := found[s._last]) is None else g for s in sources]
