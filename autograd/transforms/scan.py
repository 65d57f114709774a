"""A loop that carries a state from round to round."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import MODE
from ..ops import Value
from ..program.traced import is_data
from ..scopes import mark, scope
from ..tree import leaves_with_paths, map_leaves, numbers, with_numbers
from .loop import loop, matched, unrolled
from .staging import Untraceable, as_array, own, warn_of_loop

Step = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    step: Step, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = step(carry, x)` for each `x` along the first axis of `xs`. Returns `(carry, ys)`.

    The carry starts as `init`, and keeps its shape. It, `x` and `y` may be containers, or None. Without
    `xs`, give the number of rounds as `length`. With `reverse`, it starts from the last `x`, and `ys[i]`
    still goes with `xs[i]`. Eagerly this is a plain loop. Under `jit`, `step` is traced and compiled once.
    """
    xs = with_numbers(xs, map(as_array, numbers(xs)))
    init = with_numbers(init, [own(x if is_data(x) else as_array(x)) for x in numbers(init)])
    length = _length(xs, length)

    def one_round(carries: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], Any]:
        start = mark()
        out = step(with_numbers(init, carries), with_numbers(xs, rows))
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise TypeError("scan's step must return a pair, (carry, y), where y may be None")
        scope(out, "scan", start)
        return matched("carry", init, out[0]), out[1]

    if not length:  # one round on zeros shows what the ys would look like
        rows = [np.zeros(x.shape[1:], x.dtype)[()] for x in numbers(xs)]
        with np.errstate(all="ignore"):
            y = one_round(list(map(own, numbers(init))), rows)[1]
        return init, with_numbers(y, [np.stack([x])[:0] for x in numbers(y)])
    reason = None
    if MODE.get().tracer:
        try:
            carries, ys = loop(one_round, numbers(init), numbers(xs), length, bool(reverse), step)
            return with_numbers(init, map(own, carries)), map_leaves(own, ys)
        except Untraceable as error:
            reason = str(error)
    carries, ys = unrolled(one_round, numbers(init), numbers(xs), length, reverse)
    if reason:
        warn_of_loop("scan is unrolled", length, reason)
    return with_numbers(init, carries), ys


def _length(xs: Any, length: int | None) -> int:
    found = {} if length is None else {"length": operator.index(length)}
    for path, x in leaves_with_paths(xs, "xs"):
        if x is not None and not x.shape:
            advice = ": a list is a container of arrays, so pass np.array(xs)" if isinstance(xs, list) else ""
            raise ValueError(f"scan goes along the first axis of {path}, which has none{advice}")
        found |= {} if x is None else {path: x.shape[0]}
    if not found:
        raise ValueError("scan needs xs to go along, or the number of rounds as length=")
    if len(set(found.values())) > 1 or min(found.values()) < 0:
        sizes = ", ".join(f"{n} for {name}" for name, n in found.items())
        raise ValueError(f"scan needs one number of rounds, 0 or more, but has {sizes}")
    return min(found.values())
