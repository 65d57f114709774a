"""A loop that carries a state from round to round."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops import Operand, Value
from ..safety.state import peek
from ..scopes import mark, scope
from ..tensor import Tensor
from ..tree import leaves, leaves_with_paths, map_leaves, rebuild
from ..values import as_value

Body = Callable[[Any, Any], tuple[Any, Any]]


def _own(x: Value) -> Value:
    if isinstance(x, Tensor):
        return +x if x.is_leaf and x.requires_grad else Tensor.of(peek(x), x.node)
    return x.copy() if isinstance(x, np.ndarray | Operand) and x.shape else x


def _shapes(tree: Any) -> dict[str, Any]:
    return {path: None if x is None else np.shape(x) for path, x in leaves_with_paths(tree)}


def _check(what: str, before: Any, after: Any) -> None:
    old, new = _shapes(before), _shapes(after)
    if list(old) != list(new):
        raise TypeError(
            f"scan's {what} must stay nested in one way, but had {list(old)} and then {list(new)}"
        )
    for path in old:
        if old[path] != new[path]:
            raise ValueError(
                f"scan's {what}{path} must keep its shape, but had {old[path]} and then {new[path]}"
            )


def scan(step: Body, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False) -> Any:
    """Run `carry, y = step(carry, x)` for each `x` along the first axis of `xs`. Returns `(carry, ys)`."""
    xs = map_leaves(lambda x: x if x is None or isinstance(x, Operand) else as_value(x, copy=False), xs)
    lengths = {x.shape[:1] for x in leaves(xs) if x is not None}
    lengths |= set() if length is None else {(operator.index(length),)}
    if len(lengths) != 1 or () in lengths or min(lengths) < (1,):
        raise ValueError(f"scan needs one length, from the first axes of xs or from length=, not {lengths}")
    carry, ys = map_leaves(_own, init), []
    for i in range(min(lengths)[0])[:: -1 if reverse else 1]:
        x = map_leaves(lambda x, i=i: None if x is None else _own(x[i]), xs)  # type: ignore[misc]
        start = mark()
        out = step(carry, x)
        if not isinstance(out, tuple) or len(out) != 2:
            raise TypeError("scan's step must return a pair, (carry, y): y may be None")
        scope(out, "scan", start)
        _check("carry", init, out[0])
        carry = out[0]
        ys.append(map_leaves(_own, out[1]))
        _check("y", ys[0], ys[-1])
    columns = zip(*map(leaves, ys[::-1] if reverse else ys))
    return carry, rebuild(ys[0], [None if column[0] is None else np.stack(column) for column in columns])
