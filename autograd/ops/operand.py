"""NumPy's operators, methods and functions, turned into calls of operations."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from . import activations, arithmetic, functions, linalg, logic
from .base import NUMPY, Op, Params, Recorder, Value
from .indexing import index_into
from .reductions import axes_of
from .shape import cast, transpose

NO_PARAMS: Params = {}


def _unary(op: Op) -> Callable[[Any], Any]:
    return lambda self: self._apply(op, (self,), NO_PARAMS)


def _binary(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._apply(op, (self, other), NO_PARAMS)


def _both_ways(op: Op) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _binary(op), lambda self, other: self._apply(op, (other, self), NO_PARAMS)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self.__array_function__(function, (), (self, *args), kwargs)


class Operand(Recorder):
    """Behaves as a NumPy array does. A subclass gives `shape`, `dtype`, `_apply` and `_unsupported`."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `frame @ tensor` comes to us

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    def _unsupported(self, what: str, function: Callable[..., Any], args: Any, kwargs: Params) -> Any:
        """Handle a NumPy call that no operation covers; `what` names it."""
        raise TypeError(f"{what} is not supported")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in NUMPY:
            return NUMPY[ufunc](*args)
        what = f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
        if "out" in kwargs:
            what += " with out= (which `array += ...` uses: write `array = array + ...`)"
        elif kwargs:
            what += f" with {', '.join(kwargs)}="
        return self._unsupported(
            what, ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs
        )

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Params) -> Any:
        ours, reason = NUMPY.get(function), ""
        if ours is not None:
            try:
                return ours(*args, **kwargs)
            except TypeError:
                reason = _refused_arguments(ours, args, kwargs)
                if not reason:
                    raise
        what = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}{reason}"
        return self._unsupported(what, function, args, kwargs)

    __add__, __radd__ = _both_ways(arithmetic.add)
    __sub__, __rsub__ = _both_ways(arithmetic.subtract)
    __mul__, __rmul__ = _both_ways(arithmetic.multiply)
    __truediv__, __rtruediv__ = _both_ways(arithmetic.divide)
    __pow__, __rpow__ = _both_ways(arithmetic.power)
    __matmul__, __rmatmul__ = _both_ways(linalg.matmul)
    __and__, __rand__ = _both_ways(logic.bitwise_and)
    __or__, __ror__ = _both_ways(logic.bitwise_or)
    __xor__, __rxor__ = _both_ways(logic.bitwise_xor)
    __lt__ = _binary(logic.less)
    __le__ = _binary(logic.less_equal)
    __gt__ = _binary(logic.greater)
    __ge__ = _binary(logic.greater_equal)
    __neg__ = _unary(arithmetic.negative)
    __pos__ = _unary(arithmetic.positive)
    __abs__ = _unary(functions.absolute)
    __invert__ = _unary(logic.invert)
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.equal(self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.not_equal(self, other)

    def __getitem__(self, key: Any) -> Any:
        return index_into(self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    exp = _unary(functions.exp)
    log = _unary(functions.log)
    sqrt = _unary(functions.sqrt)
    tanh = _unary(functions.tanh)
    abs = _unary(functions.absolute)
    sigmoid = _unary(activations.sigmoid)
    relu = _unary(activations.relu)
    softplus = _unary(activations.softplus)
    sum = _method(np.sum)
    mean = _method(np.mean)
    max = _method(np.max)
    min = _method(np.min)
    all = _method(np.all)
    any = _method(np.any)
    swapaxes = _method(np.swapaxes)

    def softmax(self, axis: Any = -1) -> Any:
        return activations.softmax(self, axis=axes_of(self, axis))

    def log_softmax(self, axis: Any = -1) -> Any:
        return activations.log_softmax(self, axis=axes_of(self, axis))

    def astype(self, dtype: Any) -> Any:
        return cast(self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return NUMPY[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        whole = len(axes) == 1 and not isinstance(axes[0], int)
        return NUMPY[np.transpose](self, axes[0] if whole else axes or None)

    @property
    def T(self) -> Any:
        return self._apply(transpose, (self,), {"axes": tuple(range(self.ndim - 1, -1, -1))})

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)


def _refused_arguments(ours: Callable[..., Any], args: Any, kwargs: Params) -> str:
    """Why `ours` cannot be called so, or nothing if it can."""
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError as error:
        return f" with these arguments ({error})"
    return ""
