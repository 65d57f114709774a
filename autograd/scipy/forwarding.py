"""What is left to SciPy: the names that we do not define, and the calls that have no Tensor in them."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

from ..ops import Operand, Value
from ..ops.creation import stacked
from ..ops.shape import as_array

F = TypeVar("F", bound=Callable[..., Any])


def forward_to(module: ModuleType) -> Callable[[str], Any]:
    """A module's `__getattr__`, for the public names of `module`."""

    def attribute(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(module, name)

    return attribute


def has_operand(x: object) -> bool:
    return any(map(has_operand, x)) if isinstance(x, list | tuple) else isinstance(x, Operand)


def instead_of(theirs: Callable[..., Any]) -> Callable[[F], F]:
    """Have the decorated function take the calls with a Tensor in them, and `theirs` all others."""

    def decorate(ours: F) -> F:
        @functools.wraps(ours)
        def either(*args: Any, **kwargs: Any) -> Any:
            return (ours if has_operand([args, *kwargs.values()]) else theirs)(*args, **kwargs)

        return cast(F, either)

    return decorate


def array(x: Any) -> Value:
    """An array or a Tensor, from whatever SciPy takes for an array, or from a list of Tensors."""
    return stacked(x) if isinstance(x, list | tuple) and has_operand(x) else as_array(x)


def doubles(x: Any) -> Value:
    """Likewise, in the double precision that SciPy's distributions have."""
    x = array(x)
    if x.dtype.kind == "c":
        raise TypeError("complex numbers are not supported: pass the real and imaginary parts separately")
    return x.astype(float, copy=False)
