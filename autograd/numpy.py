"""NumPy itself, but `array`, `sum` and their like take lists of Tensors: `import autograd.numpy as np`."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy

from .ops import Operand
from .ops.creation import stacked
from .tree import leaves

__all__ = numpy.__all__
__path__: list[str] = []  # so that `import autograd.numpy.random` finds these
sys.modules.update({f"{__name__}.{name}": getattr(numpy, name) for name in ("fft", "linalg", "random")})


def __getattr__(name: str) -> Any:
    return getattr(numpy, name)


def _has_tensors(data: Any) -> bool:
    return any(isinstance(x, Operand) for x in leaves(data))


def array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, **options: Any) -> Any:
    """As `numpy.array`. If there are Tensors in `object`, the result is a Tensor with their gradients."""
    if not _has_tensors(object):
        return numpy.array(object, dtype, copy=copy, ndmin=ndmin, **options)
    if options:
        raise TypeError(f"an array of Tensors takes no {next(iter(options))}=")
    out = stacked(object)
    if (copy and out is object) or (dtype is not None and dtype != out.dtype):
        out = out.astype(dtype or out.dtype)
    return out.reshape((1,) * (ndmin - out.ndim) + out.shape) if ndmin > out.ndim else out


def asarray(a: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    """As `numpy.asarray`. A Tensor stays itself."""
    return (
        array(a, dtype, copy=options.pop("copy", None), **options)
        if _has_tensors(a)
        else numpy.asarray(a, dtype, *args, **options)
    )


def _taking_lists(name: str) -> Callable[..., Any]:
    """NumPy does not look for Tensors inside a list, as in `np.mean([loss(x) for x in batch])`."""
    reduction = getattr(numpy, name)

    @functools.wraps(reduction)
    def call(a: Any, *args: Any, **options: Any) -> Any:
        return reduction(
            stacked(a) if isinstance(a, list | tuple) and _has_tensors(a) else a, *args, **options
        )

    return call


sum, mean, prod, var, std, max, min = map(_taking_lists, ["sum", "mean", "prod", "var", "std", "max", "min"])


class _Joiner:
    """As `numpy.r_` and `numpy.c_`. NumPy joins the entries' positions, which then pick the entries."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain

    def __getitem__(self, key: Any) -> Any:
        if not _has_tensors(key):
            return self.plain[key]
        key = key if isinstance(key, tuple) else (key,)
        settings = key[:1] if isinstance(key[0], str) else ()
        items = [numpy.r_[x] if isinstance(x, slice) else x for x in key[len(settings) :]]
        items = [x if type(x) in (int, float, bool) else asarray(x) for x in items]
        dtype = numpy.result_type(*[getattr(x, "dtype", x) for x in items])
        parts = [asarray(x, dtype) for x in items]
        starts = itertools.accumulate((x.size for x in parts), initial=0)
        places = [start + numpy.arange(x.size).reshape(x.shape) for start, x in zip(starts, parts)]
        return numpy.concatenate(parts, axis=None)[self.plain[(*settings, *places)]]


r_, c_ = _Joiner(numpy.r_), _Joiner(numpy.c_)
