"""Marking the steps that belong together, such as a layer's, for pictures and formulas."""

from __future__ import annotations

from .graph import tick
from .tensor import Tensor
from .tree import leaves


def mark() -> int:
    """The present moment in the recording, for `scope`."""
    return tick()


def scope(out: object, label: str, start: int) -> None:
    """Have pictures draw a box round the steps, since the mark `start`, that led to `out`."""
    for x in (out,) if type(out) is Tensor else leaves(out):
        if isinstance(x, Tensor) and x.cell.node.order > start:
            x.cell.node.scopes += ((label, start),)
