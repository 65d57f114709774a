"""Turning what users pass into numbers, and refusing what cannot be right."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

import numpy as np

from autograd import Tensor
from autograd.extend import Operand, check, peek

_READY = (Operand, np.ndarray)


def operand(x: Any) -> Any:
    """`x` with a shape and a dtype. Tensors and arrays stay themselves, so pictures find their names."""
    return x if isinstance(x, _READY) else peek(Tensor(x))


def refuse_entry(rule: str, ok: Any, values: Any) -> NoReturn:
    """Raise an error that says `rule`, and where the first of `values` that is not `ok` lies."""
    ok, values = np.asarray(ok), np.asarray(values)
    at = np.unravel_index(np.argmin(ok), ok.shape)
    if ok.ndim == 2 and ok.shape[1] > 1:
        place = f"row {at[0]}, column {at[1]} holds"
    else:
        place = f"row {at[0]} holds" if at else "it is"
    raise ValueError(f"{rule}, but {place} {values[at]}")


def require(ok: Any, rule: str, values: Any) -> None:
    """Refuse the first of `values` that is not `ok`, under `jit` too."""
    check(ok, lambda ok, values: refuse_entry(rule, ok, values), ok, values)


def whole(name: str, n: Any, least: int = 1) -> int:
    if isinstance(n, bool) or not isinstance(n, numbers.Integral) or int(n) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {n!r}")
    return int(n)


def within(name: str, x: Any, below: float = np.inf) -> float:
    """`x` as a Python float, which leaves float32 as it is, if 0 <= x < below."""
    if not isinstance(x, numbers.Real) or not 0 <= float(x) < below:
        limit = "" if below == np.inf else f" and below {below:g}"
        raise ValueError(f"{name} must be a finite number, at least 0{limit}, not {x!r}")
    return float(x)


def aligned(y: Any, shape: tuple[int, ...], what: str, output_shape: tuple[int, ...] | None = None) -> Any:
    """`y` in `shape`. Only `(m,)` against `(m, 1)` or `(1, m)` is mended: broadcasting hides slips."""
    if y.shape == shape:
        return y
    short, long = sorted((y.shape, shape), key=len)
    if len(short) < 2 and long in ((*short, 1), (1, *short), (1, 1) if not short else None):
        return y.reshape(shape)
    raise ValueError(
        f"an output of shape {output_shape or shape} needs {what} of shape {shape}, not {y.shape}"
    )
