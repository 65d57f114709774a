"""Keeps the branch that `where` did not take out of the gradient.

Its gradient is 0, but 0 times an infinite local derivative would be NaN. So a mask of the entries that
matter travels back with the gradient. Treating every `0 * inf` as 0 instead would make gradients up.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ..fast.blocks import add
from ..graph import Node
from ..lazy import Share, force, plus
from ..ops import Value
from ..ops.base import Rule
from ..ops.logic import where
from ..ops.pullback import shares_of
from ..ops.reductions import unbroadcast


class Masked(Share):
    """A gradient that only matters where `mask` is nonzero."""

    __slots__ = ("gradient", "mask")
    precedence = 3

    def __init__(self, gradient: Value, mask: Value) -> None:
        self.gradient, self.mask = gradient, mask

    def __add__(self, other: Value) -> Value:
        if type(other) is Masked:
            return Masked(add(self.gradient, other.gradient), plus(self.mask, other.mask))
        return add(self.gradient, other)  # one unmasked use, and every entry matters

    def force(self) -> Value:
        return force(self.gradient)

    def truth(self) -> Value:
        return _as_truth(force(self.mask))


def masked_rule(rule: Rule) -> Rule:
    """An elementwise rule that takes a mask after its other inputs, and gives 0 outside it."""

    def masked(*args: Value, **params: object) -> Value:
        share = rule(*args[:-1], **params)
        is_clean = type(share) is np.ndarray and not np.count_nonzero(np.isnan(share))
        return share if is_clean else where(args[-1], share, 0)

    return masked


def with_masks(
    node: Node, mask: Value, positions: list[int], shares: Iterable[tuple[Node, Value]]
) -> Iterator[tuple[Node, Value]]:
    """The `shares` of the inputs at `positions`, each with the part of the node's `mask` that falls to it."""
    op = node.op
    saved: Value = node.saved
    assert op and saved
    heeding = [i for i in positions if (step := node.inputs[i].op) and step.kind != "other"]
    passed: dict[int, Value] = {}
    if op is where:
        for i in filter(None, heeding):  # the condition itself is not masked
            taken = np.logical_not(saved[1]) if i == 2 else _as_truth(saved[1])
            taken = taken if mask is None else taken & mask
            passed[i] = taken if np.shape(taken) == node.shape else np.broadcast_to(taken, node.shape)
    elif op.kind == "elementwise":
        passed = dict.fromkeys(heeding, mask)
    elif heeding:
        passed = dict(shares_of(op, heeding, mask.astype(float), saved, node.params))
    for i, (source, share) in zip(positions, shares):
        if (part := passed.get(i)) is not None:
            share = Masked(share, part if isinstance(part, Share) else unbroadcast(part, source.shape))
        yield source, share


def _as_truth(x: Value) -> Value:
    return x if getattr(x, "dtype", None) == np.bool_ else x != 0
