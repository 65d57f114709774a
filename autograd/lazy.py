"""Values that are only worked out if someone asks for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Lazy:
    __slots__ = ()

    def force(self) -> Any:
        raise NotImplementedError


class Thunk(Lazy):
    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self.function, self.args = function, args

    def force(self) -> Any:
        return self.function(*self.args)


class Share(Lazy):
    """A gradient in a form that knows how to add another to itself, such as one that is mostly zeros."""

    __slots__ = ()
    precedence: ClassVar[int]  # of two kinds, the higher does the adding

    def astype(self, dtype: object) -> Any:
        return self.force().astype(dtype)


def force(value: object) -> Any:
    return value.force() if isinstance(value, Lazy) else value


def plus(old: Any, new: Any) -> Any:
    """The sum of two shares of a gradient, in any form."""
    if isinstance(new, Share) and not (isinstance(old, Share) and old.precedence >= new.precedence):
        old, new = new, old
    return old + new
