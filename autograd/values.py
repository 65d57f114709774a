"""The values inside Tensors. The engine never changes one in place, and lets no one else."""

from __future__ import annotations

import numbers
import weakref
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from .fast.buffers import copy_of
from .mode import MODE
from .ops import Operand, Value
from .tree import leaves

Shape = tuple[int, ...]
DType = np.dtype[Any]

SMALL = 1024  # a node keeps a value or gradient of up to this many entries for good
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})
FLOAT = np.dtype(float)
USUAL_TYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.int64, np.bool_)))


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def size(self) -> int: ...


class Array(Shaped, Protocol):
    """A NumPy array or scalar, or something that stands in for one, as under `jit`."""

    def astype(self, dtype: DTypeLike, /) -> Array: ...
    def copy(self, order: Any = ..., /) -> Array: ...


class Form:
    """What a node keeps of a large value: its shape and dtype, and the array while others hold it."""

    __slots__ = ("array", "dtype", "shape", "size")

    def __init__(self, value: Array) -> None:
        self.shape, self.dtype, self.array = value.shape, value.dtype, weakref.ref(value)
        self.size = value.size

    @property
    def ndim(self) -> int:
        return len(self.shape)


def kept(value: Array) -> Array | Form:
    return Form(value) if value.size > SMALL else value


def _stands_in(x: Any) -> bool:
    """Whether `x` is one of jit's stand-ins for a plain value."""
    return isinstance(x, Operand) and not x._rank


def as_value(data: Any, dtype: DTypeLike | None = None, copy: bool = True) -> Value:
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


def one_like(value: Shaped) -> Value:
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
