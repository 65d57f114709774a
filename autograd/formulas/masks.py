"""Keeps the branch that `where` did not take out of the gradient.

Its gradient is 0, but 0 times an infinite local derivative would be NaN. So a mask of the entries that
matter travels back with the gradient. Treating every `0 * inf` as 0 instead would make gradients up.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..graph import Node
from ..inspection import dense, shares_of
from ..lazy import plus as add_shares
from ..ops import Value
from ..ops.indexing import Scattered
from ..ops.logic import where
from ..ops.reductions import unbroadcast


class Masks(dict[Node, Value]):
    """For each node that only masked gradients have reached: nonzero where its entries matter."""

    def carry(
        self, node: Node, saved: tuple[Value, ...], shares: dict[int, Value], grads: Mapping[Node, Value]
    ) -> None:
        """Pass `node`'s mask to its inputs, and apply it to their `shares` of the gradient."""
        op = node.op
        assert op is not None
        mask = self.pop(node, None)
        if mask is not None:
            mask = _as_truth(dense(mask))
        heeding = [i for i in shares if _heeds_masks(node.inputs[i])]
        passed: dict[int, Value] = {}
        if op is where:
            for i in filter(None, heeding):  # the condition itself is not masked
                taken = np.logical_not(saved[1]) if i == 2 else _as_truth(saved[1])
                taken = taken if mask is None else taken & mask
                passed[i] = taken if np.shape(taken) == node.shape else np.broadcast_to(taken, node.shape)
        elif mask is not None and op.kind == "elementwise":
            shares.update(
                {i: np.where(mask, share, 0) for i, share in shares.items() if _may_hold_nan(share)}
            )
            passed = dict.fromkeys(heeding, mask)
        elif mask is not None and heeding:
            passed = dict(shares_of(op, heeding, mask.astype(float), saved, node.params))

        met = set()
        for i in heeding:
            source, part = node.inputs[i], passed.get(i)
            if part is None:
                self.pop(source, None)  # one unmasked use, and every entry matters
            elif source in self or (grads[source] is None and source not in met):
                part = part if isinstance(part, Scattered) else unbroadcast(part, source.shape)
                self[source] = add_shares(self[source], part) if source in self else part
            met.add(source)


def _as_truth(x: Value) -> Value:
    return x if getattr(x, "dtype", None) == np.bool_ else x != 0


def _heeds_masks(node: Node) -> bool:
    return node.op is not None and node.op.kind != "other"


def _may_hold_nan(share: Value) -> bool:
    """If not, its masked entries are 0 already."""
    return type(share) is not np.ndarray or bool(np.count_nonzero(np.isnan(share)))
