"""Calling an operation's derivative rules, and adding up what they return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .ops import Op, Params, Value
from .ops.indexing import Scattered
from .ops.memory import HUGE, blockwise, in_blocks
from .ops.reductions import unbroadcast


def shares_of(
    op: Op, wanted: Sequence[int], g: Value, saved: Sequence[Value], params: Params, masked: bool = False
) -> list[tuple[int, Value]]:
    """(position, share of `g`) for the wanted inputs of `op`; `saved` is (result, *inputs).

    A scalar's share of a large gradient comes added up already, unless it is still to be `masked`.
    """
    if op.joint:
        shares = op.joint(g, *saved, **params)
        return [(i, shares[i]) for i in wanted]
    rules: Any = op.rules
    if type(g) is np.ndarray and g.size >= HUGE and in_blocks(op, saved):
        summed = [not (masked or np.ndim(x)) for x in saved[1:]]
        return [(i, blockwise(rules[i], (g, *saved), params, summed[i])) for i in wanted]
    return [(i, rules[i](g, *saved, **params)) for i in wanted]


def fit(share: Value, like: Value) -> Value:
    """`share` in the shape and dtype of the input that it belongs to."""
    if share.shape != like.shape:
        share = unbroadcast(share, like.shape)
    return share if share.dtype == like.dtype else dense(share).astype(like.dtype)


def add_shares(old: Value, new: Value) -> Value:
    if type(old) is type(new) is np.ndarray and old.size >= HUGE:
        return blockwise(np.add, (old, new), {})
    return new + old if type(new) is Scattered and type(old) is not Scattered else old + new


def dense(share: Value) -> Value:
    return share.dense() if type(share) is Scattered else share


def pullback(op: Op, i: int, g: Value, saved: Sequence[Value], params: Params) -> Value:
    """One step of the chain rule: the gradient of input `i`, given that of the result."""
    [(_, share)] = shares_of(op, [i], g, saved, params)
    return dense(fit(share, saved[i + 1]))
