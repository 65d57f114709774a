"""One step of the chain rule, for those who look at a single operation."""

from collections.abc import Sequence

from ..lazy import force
from .base import Op, Params, Value
from .reductions import unbroadcast


def shares_of(
    op: Op, wanted: Sequence[int], g: Value, saved: Sequence[Value], params: Params
) -> list[tuple[int, Value]]:
    """(position, share of `g`, still broadcast) for the wanted inputs; `saved` is (result, *inputs)."""
    if op.joint:
        shares = op.joint(g, *saved, **params)
        return [(i, shares[i]) for i in wanted]
    return [(i, op.rules[i](g, *saved, **params)) for i in wanted]


def pullback(op: Op, i: int, g: Value, saved: Sequence[Value], params: Params) -> Value:
    """The gradient of input `i`, given that of the result."""
    share, x = force(shares_of(op, [i], g, saved, params)[0][1]), saved[i + 1]
    return unbroadcast(share, x.shape).astype(x.dtype)
