"""The ways in which Python could read a stand-in's value. Each would freeze it into the program."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..ops import Value

if TYPE_CHECKING:
    from .tracing import Trace

T = TypeVar("T", bound=type)


def _leaving(
    what: str, plain: Callable[..., Any], instead: str = "Choose with np.where(condition, x, y)"
) -> Callable[..., Any]:
    """A method whose result would be frozen into the program."""

    def method(self: Opaque, *args: Any, **kwargs: Any) -> Any:
        if self.program.open:
            raise self.program.refuse(
                f"{what} needs a value that changes from call to call, and jit would freeze it. "
                f"{instead}, or return the value and use it outside the compiled function"
            )
        self.program.note_late_use()
        return plain(self.value, *args, **kwargs)

    return method


class Opaque:
    """Refuses to give its value away until its trace has closed."""

    __slots__ = ()
    program: Trace
    value: Value

    __bool__ = _leaving("`if`, `while`, `and`, `or`, min() or max()", bool)
    __float__ = _leaving("float() or a function of `math`", float, "Use NumPy's function, such as np.sin")
    __int__ = _leaving("int()", int)
    __round__ = _leaving("round()", round)
    __hash__ = _leaving("a look-up in a dict, a set or a cache", hash)
    __index__ = _leaving(
        "an index, a size or a range",
        operator.index,
        "Write Tensor(array)[i] for array[i], pass a size as a Python int",
    )
    __array__ = _leaving(
        "making a plain array, indexing one, or printing",
        np.array,
        "Write np.stack([a, b]) for np.array([a, b]), Tensor(array)[i] for array[i], and x for np.asarray(x)",
    )
    __format__ = _leaving("printing", format)
    __str__ = _leaving("printing", str)
    item = _leaving(".item()", lambda value: np.asarray(value).item())
    tolist = _leaving(".tolist()", lambda value: np.asarray(value).tolist())


def _missing(name: str) -> property:
    def get(self: Opaque) -> Any:
        value = getattr(self.value, name)
        if self.program.open:
            raise self.program.refuse(
                f".{name} is not supported under jit: use it outside, or in a @primitive"
            )
        return value

    return property(get)


def refusing_other_attributes(cls: T) -> T:
    """Give it a refusal for each attribute of arrays that it lacks. A __getattr__ would slow every lookup."""
    for name in {*dir(np.ndarray), *dir(float)} - {*dir(cls)}:
        if not name.startswith("_"):
            setattr(cls, name, _missing(name))
    return cls
