"""The values inside Tensors. The engine never changes one in place, and lets no one else."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from .mode import MODE
from .ops import Operand, Value
from .ops.memory import copy_of
from .tree import leaves

DOUBLES = frozenset({float, int, np.float64})  # with a float64, each of these gives a float64
NUMBERS = DOUBLES | {bool, np.float32}
FLOAT = np.dtype(float)
USUAL_TYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.int64, np.bool_)))


class Later:
    """A value that is only worked out if someone asks for it."""

    __slots__ = ("get",)

    def __init__(self, get: Callable[[], Value]) -> None:
        self.get = get


def settled(value: Value) -> Value:
    return value.get() if isinstance(value, Later) else value


@np.errstate(all="ignore")
def total_of(shares: list[Value]) -> Value:
    return sum(map(settled, shares[1:]), settled(shares[0]))


def _stands_in(x: Any) -> bool:
    """Whether `x` is one of jit's stand-ins for a plain value."""
    return isinstance(x, Operand) and not x._rank


def as_value(data: Any, dtype: Any = None, copy: bool = True) -> Value:
    """`data` as a real array, or a NumPy scalar if it has no axes."""
    if type(data) is np.ndarray and (dtype is None or dtype is data.dtype) and data.dtype in USUAL_TYPES:
        return copy_of(data) if copy or not data.ndim else data
    if type(data) in (float, np.float64) and (dtype is None or dtype is FLOAT):
        return np.float64(data)
    if isinstance(data, Operand):
        return data.astype(dtype or data.dtype)
    if MODE.get().tracer and isinstance(data, list | tuple) and any(map(_stands_in, leaves(data))):
        rows = [x if _stands_in(x) or isinstance(x, list | tuple) else np.asarray(x) for x in data]
        return np.stack([as_value(row, dtype) for row in rows])
    if type(data) is not np.ndarray and hasattr(data, "filled") and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: write array.filled(value)")
    array = np.asarray(data)
    if array.dtype.kind == "O":  # a table with columns of several types
        array = np.array(array.tolist())
    if array.dtype.kind == "O" and all(isinstance(x, numbers.Real) for x in array.flat):  # such as 10**30
        array = array.astype(float)
    if array.dtype.kind not in "fiub" or (dtype is not None and np.dtype(dtype).kind not in "fiub"):
        kinds = {"c": "complex numbers", "U": "text", "S": "text", "O": f"this {type(data).__name__}"}
        found = kinds.get(array.dtype.kind, np.dtype(dtype or array.dtype))
        raise TypeError(f"a Tensor holds real numbers, not {found}")
    dtype = np.dtype(dtype or array.dtype)
    array = array.astype(dtype if dtype.isnative else dtype.newbyteorder(), copy=copy)
    return array if array.ndim else array[()]


def one_like(value: Value) -> Value:
    """The gradient of a result by itself."""
    return np.ones(value.shape, value.dtype) if value.shape else value.dtype.type(1)


def same_bits(a: Value, b: Value) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return False
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.size < 2**14 or a.dtype.kind not in "fiub" or a.itemsize > 8:
        return a.tobytes() == b.tobytes()
    return bool((a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all())  # without two large copies
