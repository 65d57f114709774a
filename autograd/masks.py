"""Keeps the branch that `where` did not take out of the gradient.

Its gradient is 0, but 0 times an infinite local derivative would be NaN. So a mask of the entries that
matter travels back with the gradient. Treating every `0 * inf` as 0 instead would make gradients up.
"""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from .graph import Node
from .ops import Value
from .ops.indexing import Scattered
from .ops.logic import where
from .ops.reductions import unbroadcast
from .rules import add_shares, dense, shares_of


class Masks(dict[Node, Value]):
    """For each node that only masked gradients have reached: nonzero where its entries matter."""

    def carry(
        self, node: Node, saved: tuple[Value, ...], shares: list[tuple[int, Value]], reached: Container[Node]
    ) -> list[tuple[int, Value]]:
        """Pass `node`'s mask to its inputs, and return their `shares` of the gradient, masked."""
        assert node.op is not None
        mask = self.pop(node, None)
        if mask is not None:
            mask = dense(mask).astype(bool)
        moved: dict[int, Value] = {}
        if mask is not None and node.op.kind in ("move", "sum"):
            moved = dict(shares_of(node.op, [i for i, _ in shares], mask.astype(float), saved, node.params))

        masked, met = [], set()
        for i, share in shares:
            source, passed = node.inputs[i], moved.get(i)
            if node.op is where and i > 0:
                taken = np.logical_not(saved[1]) if i == 2 else saved[1] != 0
                passed = np.broadcast_to(taken if mask is None else taken & mask, node.shape)
            elif mask is not None and node.op.kind == "elementwise":
                share, passed = np.where(mask, share, 0), mask
            masked.append((i, share))

            if passed is None or source.op is None:
                self.pop(source, None)  # one unmasked use, and every entry matters
            elif source in self or not (source in reached or source in met):
                if not isinstance(passed, Scattered):
                    passed = unbroadcast(passed, source.shape)
                self[source] = add_shares(self[source], passed) if source in self else passed
            met.add(source)
        return masked
