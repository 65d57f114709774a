"""A loop that carries a state from round to round."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import MODE
from ..ops import Operand, Value
from ..program.tracing import is_data
from ..scopes import mark, scope
from ..tree import leaves_with_paths, map_leaves, numbers, with_numbers
from .loop import loop
from .staging import Untraceable, as_array, own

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
        return _matched("carry", init, out[0]), out[1]

    if MODE.get().tracer and length > 1:
        try:
            carries, ys = loop(one_round, numbers(init), numbers(xs), length, bool(reverse), step)
            return with_numbers(init, map(own, carries)), map_leaves(own, ys)
        except Untraceable as reason:
            reason.warn("scan is unrolled", length)
    if not length:  # one round on zeros shows what the ys would look like
        rows = [np.zeros(x.shape[1:], x.dtype)[()] for x in numbers(xs)]
        with np.errstate(all="ignore"):
            y = one_round(list(map(own, numbers(init))), rows)[1]
        return init, with_numbers(y, [np.stack([x])[:0] for x in numbers(y)])

    carries, sliced, first, ys = numbers(init), numbers(xs), None, []
    for i in range(length)[:: -1 if reverse else 1]:
        carries, y = one_round(carries, [own(x[i]) for x in sliced])
        first = first if ys else y
        ys.append(list(map(own, _matched("y", first, y))))
        carries = list(map(own, carries))
    stacks = map(np.stack, zip(*ys[:: -1 if reverse else 1]))
    return with_numbers(init, carries), with_numbers(first, stacks)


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


def _matched(what: str, first: Any, now: Any) -> list[Value]:
    """The numbers in `now`, which must be nested and shaped as `first` is, in the order of `first`."""
    old, new = dict(leaves_with_paths(first, what)), dict(leaves_with_paths(now, what))
    if old.keys() != new.keys():
        raise TypeError(f"scan's {what} must stay nested in one way, but was {list(old)} and is {list(new)}")
    for path, x in new.items():
        if not (x is None or is_data(x) or isinstance(x, Operand)):
            x = new[path] = as_array(x)
        before, after = (None if y is None else np.shape(y) for y in (old[path], x))
        if before != after:
            raise ValueError(f"scan's {path} must keep its shape, but went from {before} to {after}")
    return [new[path] for path, x in old.items() if x is not None]
