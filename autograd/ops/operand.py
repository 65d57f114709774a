"""NumPy's operators, methods and functions, turned into calls of operations."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from . import activations, arithmetic, functions, linalg, logic, trigonometry
from .base import LIKE, NO_PARAMS, NUMPY, SHARING, Op, Params, Recorder, Unsupported, Value, recorder_among
from .indexing import getitem, split_index
from .reductions import ALL_AXES, axes_of
from .shape import cast, transpose
from .spellings import FLATTEN, refuse_keywords
from .updates import At

_DEFAULTS = {"dtype": None, "where": True, "subok": True}  # of a ufunc's keywords
_UFUNC_METHODS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logaddexp, "reduce"): lambda x, **settings: x.logsumexp(**settings),
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


def _unary(op: Op) -> Callable[[Any], Any]:
    def method(self: Operand) -> Any:
        return self._apply(op, (self,), NO_PARAMS)

    method.__name__, method.__qualname__ = op.name, f"Tensor.{op.name}"
    method.__doc__ = f"`{op.spelling or 'nn.' + op.name}(self)`: {op.name} of each entry."
    return method


def _binary(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._apply(op, (self, other), NO_PARAMS)


def _both_ways(op: Op) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _binary(op), lambda self, other: self._apply(op, (other, self), NO_PARAMS)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    ours = NUMPY[function]

    def method(self: Operand, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:  # which may need sorting out, or refusing
            return self.__array_function__(function, (), (self, *args), kwargs)
        return ours(self) if function in SHARING else ours(self)._unshared((self,))

    method.__name__, method.__qualname__ = function.__name__, f"Tensor.{function.__name__}"
    method.__doc__ = f"`np.{function.__name__}(self, ...)`, with NumPy's arguments."
    return method


class Operand(Recorder):
    """Behaves as a NumPy array does. A subclass gives `shape`, `dtype`, `_apply` and `_unsupported`."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `frame * tensor` comes to us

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
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Any:
        ours = NUMPY.get(ufunc) or _from_scipy(ufunc)
        if ours is not None and method == "__call__" and not kwargs:
            return self._apply(ours, args, NO_PARAMS) if len(args) == 1 and type(ours) is Op else ours(*args)
        settings = {key: x for key, x in kwargs.items() if key not in _DEFAULTS or x is not _DEFAULTS[key]}
        if ours is not None and method == "__call__" and settings.keys() <= {"dtype"}:
            return ours(*[cast(x, settings["dtype"]) for x in args] if settings else args)
        if ours is not None and method == "outer" and not settings:
            return ours(np.reshape(args[0], np.shape(args[0]) + (1,) * np.ndim(args[1])), args[1])
        if (function := _UFUNC_METHODS.get((ufunc, method))) and "out" not in settings:
            return function(*args, **{"axis": 0, **settings})
        what = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        what = f"np.{what}" if hasattr(np, ufunc.__name__) else what
        target: Value = args[0] if method == "at" else recorder_among(settings.get("out", ()))
        if isinstance(target, Operand):
            return _write_result(what, ufunc, method, target, args, settings)
        if "out" in settings:
            what += " with out= (which `array += ...` uses: write `array = array + ...`)"
        elif settings and ours is not None and method == "__call__":
            what += f" with {'=, '.join(settings)}="
        return self._unsupported(
            what, ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs
        )

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Params) -> Any:
        ours, reason = NUMPY.get(function), ""
        if ours is not None:
            try:
                out = ours(*args, **kwargs)
                return out if function in SHARING else _unshared(out, (self, *args))
            except Unsupported as error:
                reason = f" with {error}"
            except TypeError:
                if _fits(ours, args, kwargs):
                    raise
                refuse_keywords(function.__name__, kwargs)
                if isinstance(target := kwargs.get("out"), Operand):
                    others = {key: x for key, x in kwargs.items() if key != "out"}
                    return _stored(function.__name__, function(*args, **others), target)
                first, settings = _by_name(function, args, kwargs)
                if _fits(ours, first, settings):
                    return self.__array_function__(function, types, first, settings)
                refused = [key for key in settings if key not in inspect.signature(ours).parameters]
                reason = f" with {'=, '.join(refused)}=" if refused else " with these arguments"
        elif function in LIKE:
            return LIKE[function](self, *args, **kwargs)
        what = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}{reason}"
        return self._unsupported(what, function, args, kwargs)

    __add__, __radd__ = _both_ways(arithmetic.add)
    __sub__, __rsub__ = _both_ways(arithmetic.subtract)
    __mul__, __rmul__ = _both_ways(arithmetic.multiply)
    __truediv__, __rtruediv__ = _both_ways(arithmetic.divide)
    __pow__, __rpow__ = _both_ways(arithmetic.power)
    __floordiv__, __rfloordiv__ = _both_ways(arithmetic.floor_divide)
    __mod__, __rmod__ = _both_ways(arithmetic.remainder)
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

    def __matmul__(self, other: Any) -> Any:
        if hasattr(other, "tocsr"):
            return _sparse_product(self, other)
        return self._apply(linalg.matmul, (self, other), NO_PARAMS)

    def __rmatmul__(self, other: Any) -> Any:
        if hasattr(other, "tocsr"):
            return _sparse_product(other, self)
        return self._apply(linalg.matmul, (other, self), NO_PARAMS)

    @property
    def __array_struct__(self) -> Any:
        """What NumPy asks for before `__array__`. SciPy's sparse products convert `x` only to look at it."""
        frame = sys._getframe(1)
        if frame.f_back and frame.f_globals.get("__name__", "").startswith("scipy.sparse._"):
            if frame.f_back.f_code.co_name == "__matmul__":  # which hands an object over to its __rmatmul__
                return np.array(None).__array_struct__
            if frame.f_code.co_name == "dot":  # COO's refuses an object, and otherwise goes on to `A @ x`
                return np.zeros(()).__array_struct__
        raise AttributeError("__array_struct__")

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.equal(self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.not_equal(self, other)

    def __getitem__(self, key: Any) -> Any:
        index, arrays = split_index(key)
        if arrays:
            return getitem(self, *arrays, index=index)
        return self._apply(getitem, (self,), {"index": index})

    @property
    def at(self) -> At:
        """`x.at[i].set(v)` and `x.at[i].add(v)` are copies of `x` with those entries changed."""
        return At(self)

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __round__(self, decimals: int = 0) -> Any:
        return functions.rounded(self, decimals=decimals)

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
    sin = _unary(trigonometry.sin)
    cos = _unary(trigonometry.cos)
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
    prod = _method(np.prod)
    var = _method(np.var)
    std = _method(np.std)
    cumsum = _method(np.cumsum)
    cumprod = _method(np.cumprod)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argsort = _method(np.argsort)
    clip = _method(np.clip)
    round = _method(np.round)
    dot = _method(np.dot)
    trace = _method(np.trace)
    diagonal = _method(np.diagonal)
    take = _method(np.take)
    repeat = _method(np.repeat)
    squeeze = _method(np.squeeze)
    swapaxes = _method(np.swapaxes)
    ravel = _method(np.ravel)

    def copy(self, order: str = "C") -> Any:
        return +self

    def flatten(self, order: str = "C", **others: object) -> Any:
        """A copy with one axis."""
        refuse_keywords("flatten", others)
        if others or not isinstance(order, str):
            raise TypeError(FLATTEN)
        return self.ravel(order)._unshared(())

    def softmax(self, axis: Any = -1, **others: object) -> Any:
        """`exp(x) / sum(exp(x))` along `axis`, which does not overflow."""
        _no_others("softmax", others)
        return activations.softmax(self, axis=axes_of(self, axis))

    def log_softmax(self, axis: Any = -1, **others: object) -> Any:
        """The logarithm of the softmax along `axis`, which stays finite."""
        _no_others("log_softmax", others)
        return activations.log_softmax(self, axis=axes_of(self, axis))

    def logsumexp(self, axis: Any = None, keepdims: bool = False, **others: object) -> Any:
        """`log(sum(exp(x)))` along `axis`, which does not overflow."""
        _no_others("logsumexp", others)
        return activations.logsumexp(self, axis=axes_of(self, axis), keepdims=bool(keepdims))

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        """A copy in another dtype. Gradients flow through it if that is of floats."""
        return self if not copy and self.shape and dtype == self.dtype else cast(self, dtype)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """The same entries in another shape, as a view where NumPy gives one."""
        return NUMPY[np.reshape](self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self, *axes: Any) -> Any:
        """A view with its axes in this order, or else reversed."""
        return NUMPY[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Any:
        """A view with its axes reversed."""
        return self._apply(transpose, (self,), {"axes": ALL_AXES[len(self.shape)][::-1]})

    @property
    def mT(self) -> Any:
        """A view with its last two axes swapped."""
        return self.swapaxes(-1, -2)


def _from_scipy(ufunc: np.ufunc) -> Callable[..., Any] | None:
    if "scipy.special" not in sys.modules:  # then it is none of SciPy's
        return None
    from .special import SCIPY

    return SCIPY.get(ufunc)


def _sparse_product(left: Any, right: Any) -> Any:
    from .sparse import product

    return product(left, right)


def _no_others(function: str, keywords: Params) -> None:
    if keywords:
        refuse_keywords(function, keywords)
        raise TypeError(f"{function} takes no {next(iter(keywords))}=")


def _unshared(out: Any, args: Sequence[object]) -> Any:
    if isinstance(out, Recorder):
        return out._unshared(args)
    return type(out)([_unshared(x, args) for x in out]) if type(out) in (list, tuple) else out


def _write_result(what: str, ufunc: np.ufunc, method: str, target: Value, args: Any, settings: Params) -> Any:
    """Carry out a ufunc with out=, or np.add.at."""
    if method == "at" and ufunc in (np.add, np.subtract):
        return target._become(target.at[args[1]].add(args[2] if ufunc is np.add else np.negative(args[2])))
    if method != "__call__" or len(settings) > 1 or ufunc.nout > 1:
        raise TypeError(f"{what} cannot write into a Tensor with these arguments: write t[...] = its result")
    return _stored(what, ufunc(*args), target)


def _stored(what: str, out: Value, target: Value) -> Any:
    if not np.can_cast(out.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{what} cannot store {out.dtype} in {target.dtype}")
    target[...] = out
    return target


def _fits(ours: Callable[..., Any], args: Any, kwargs: Params) -> bool:
    try:
        inspect.signature(ours).bind(*args, **kwargs)
    except TypeError:
        return False
    return not (kwargs and isinstance(ours, Op))


def _by_name(function: Callable[..., Any], args: Any, kwargs: Params) -> tuple[Any, Params]:
    """The same call with all but the first argument named, and without those that are NumPy's defaults."""
    try:
        known = inspect.signature(function).parameters
    except ValueError:  # it is written in C
        return args, {key: x for key, x in kwargs.items() if x is not None}
    if any(p.kind is p.VAR_POSITIONAL for p in known.values()):
        return args, {key: x for key, x in kwargs.items() if x is not None}
    named = dict(zip(known, args)) | kwargs
    first = named.pop(next(iter(known)))
    return (first,), {key: x for key, x in named.items() if key not in known or x is not known[key].default}
