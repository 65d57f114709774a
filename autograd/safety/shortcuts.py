"""Stabler formulas for what the user wrote.

`sigmoid(40.)` rounds to 1, so `log(1 - a)` would be infinite; and `norm(x)**2` is smooth at 0, though the
norm is not. Each shortcut gets the arguments of the outer operation, and looks back along their trails.
The graph still holds the steps as written, for pictures, formulas and the `.grad` of what was bypassed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..ops import Op, Value
from ..ops.activations import log_softmax, sigmoid, softmax
from ..ops.arithmetic import multiply, power, square
from ..ops.functions import LN2, LN10, log, log1p, log2, log10
from ..ops.likelihood import log_loss, logit_loss
from ..ops.logic import where
from ..ops.norms import hypot, norm
from ..ops.reductions import total
from ..ops.statistics import std, var
from .trails import KINKS, Trail, frozen, is_scaling, trail_of

if TYPE_CHECKING:
    from ..tensor import Tensor


class Found(NamedTuple):
    result: Tensor
    args: Sequence[Value]  # those of the outer operation
    skipped: Sequence[Sequence[int]]  # each way back to an origin: which input of each node to take


def _back(i: int, trail: Trail) -> tuple[int, ...]:
    return i, *trail.path[::-1]


def _probability(x: Value, origin: Op, negated: bool = False) -> Trail | None:
    trail = trail_of(x)
    return trail if trail and trail.origin is origin and trail.negated == negated else None


def _logits(trail: Trail) -> Tensor:
    return trail.replayed(lambda z: z)


def log_of_sigmoid(a: Tensor) -> Found | None:
    if not (trail := _probability(a, sigmoid)):
        return None
    return Found(-logit_loss(_logits(trail), 0 if trail.flipped else 1), [a], [_back(0, trail)])


def log1p_of_minus_sigmoid(x: Tensor) -> Found | None:
    if not (trail := _probability(x, sigmoid, negated=True)):
        return None
    return Found(-logit_loss(_logits(trail), 1 if trail.flipped else 0), [x], [_back(0, trail)])


def log_of_softmax(a: Tensor) -> Found | None:
    if not (trail := _probability(a, softmax)):
        return None
    return Found(trail.replayed(log_softmax), [a], [_back(0, trail)])


def in_base(size: float) -> Callable[[Tensor], Found | None]:
    """The same for another logarithm; `size` is the natural one of its base."""

    def log_of_probability(a: Tensor) -> Found | None:
        found = log_of_sigmoid(a) or log_of_softmax(a)
        return found and found._replace(result=found.result / size)

    return log_of_probability


def log_loss_of_sigmoid(a: Tensor, y: Value) -> Found | None:
    if not (trail := _probability(a, sigmoid)):
        return None
    z, y = _logits(trail), frozen(y, a)
    return Found(logit_loss(-z if trail.flipped else z, y), [a, y], [_back(0, trail)])


def _kink(x: Value) -> Trail | None:
    trail = trail_of(x)
    return trail if trail and trail.origin in KINKS else None


def _squared(first: Trail, second: Trail) -> Tensor:
    """The product of two values with one origin, which is squared without its root or its absolute value."""
    x, *others = first.args
    out = var(x, **first.params) if first.origin is std else square(x)
    if first.origin is norm:
        out = total(out, **first.params)
    elif first.origin is hypot:
        out = out + square(*others)
    for step in first.steps:
        out = step(step(out)) if second is first and is_scaling(step) else step(out)
    for step in () if second is first else second.steps:
        out = step(out)
    return out  # type: ignore[no-any-return]


def square_of_kink(x: Tensor) -> Found | None:
    return Found(_squared(trail, trail), [x], [_back(0, trail)]) if (trail := _kink(x)) else None


def even_power_of_kink(x: Tensor, n: Value) -> Found | None:
    is_number: bool = np.isscalar(n)
    if not (trail := _kink(x)) or not is_number or n < 2 or n % 2:
        return None
    out = _squared(trail, trail)
    return Found(out if n == 2 and type(n) in (int, float) else out ** (n // 2), [x, n], [_back(0, trail)])


def high_power_of_kink(x: Tensor, n: Value) -> Found | None:
    """Above the second, a power is flat at 0 to second order, so the kink can be left out there."""
    is_number: bool = np.isscalar(n)
    if not (trail := _kink(x)) or not is_number or not n > 2:
        return None
    if trail.origin.kind == "elementwise":  # so the mask of `where` reaches the kink
        return Found(where((plain := frozen(x, x)) == 0, 0, plain**n), [x, n], [])
    squares, signs = _squared(trail, trail), np.sign(x.detach())
    return Found(where(squares == 0, 0, squares ** (n / 2)) * signs**n, [x, n], [_back(0, trail)])


def product_of_like_kinks(x: Tensor, y: Tensor) -> Found | None:
    """As in `0.5 * r * r`."""
    if not ((a := _kink(x)) and (b := _kink(y)) and a.origin is b.origin and a.params == b.params):
        return None
    same = all(getattr(p, "node", p) is getattr(q, "node", q) for p, q in zip(a.args, b.args))
    if a is b or (same and all(map(is_scaling, a.steps + b.steps))):
        return Found(_squared(a, b), [x, y], [_back(0, a), _back(1, b)])
    return None


SHORTCUTS: dict[Op, list[Callable[..., Found | None]]] = {
    log: [log_of_sigmoid, log_of_softmax],
    log2: [in_base(LN2)],
    log10: [in_base(LN10)],
    log1p: [log1p_of_minus_sigmoid],
    log_loss: [log_loss_of_sigmoid],
    square: [square_of_kink],
    power: [even_power_of_kink, high_power_of_kink],
    multiply: [product_of_like_kinks],
}
