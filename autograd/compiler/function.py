"""The compiled function that users hold, call, copy and pickle."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from .backend.kernels.machine import load_llvm
from .calling import MISS
from .programs import Programs

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
Function = Callable[..., Any]


class Compiled:
    """What `jit` returns. A copy has a copy of the function, and compiles programs of its own."""

    __slots__ = ("__dict__", "__weakref__", "programs")

    def __init__(self, function: Function) -> None:
        load_llvm()
        self.programs = Programs(function)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        out = self.programs.latest(args, kwargs)
        return self.programs.call(args, kwargs) if out is MISS else out

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What runs as native code for these arguments, and each step that does not, with the reason.

        It traces one call, and then puts parameters, gradients and optimizers back as they were.
        """
        return self.programs.explain(args, kwargs)

    def __get__(self, instance: object, cls: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __set_name__(self, cls: type, name: str) -> None:
        """In a class it gives way to a plain function, which Python binds and calls in less time."""
        programs = self.programs

        def method(*args: Any, **kwargs: Any) -> Any:
            out = programs.latest(args, kwargs)
            return programs.call(args, kwargs) if out is MISS else out

        if vars(cls).get(name) is self:
            vars(method)["explain"] = self.explain
            setattr(cls, name, functools.update_wrapper(method, programs.function, updated=()))

    def __repr__(self) -> str:
        return f"jit({self.programs.function!r})"

    def __reduce__(self) -> str | tuple[object, ...]:
        name, found = vars(self).get("__qualname__", ""), cast(object, sys.modules.get(self.__module__))
        for part in name.split("."):
            found = getattr(found, part, None)
        # As a decorator, it has taken the name by which pickle would look for the function.
        if found is self and self.__module__ != "__main__":
            return str(name)
        state = (None, self._unwrap) if found is self else (self.programs.function, None)
        return object.__new__, (Compiled,), state

    def __setstate__(self, state: tuple[Function, None] | tuple[None, Callable[[], Function]]) -> None:
        Compiled.__init__(self, state[0] if state[1] is None else state[1]())

    @functools.cached_property
    def _unwrap(self) -> Callable[[], Function]:
        """Gives a script's function. pickle finds it by name, and cloudpickle sends it with its closure."""
        function = self.programs.function

        def unwrap() -> Function:
            return function

        unwrap.__module__, unwrap.__qualname__ = "__main__", f"{vars(self)['__qualname__']}._unwrap"
        return unwrap


class Jitted(Protocol[P, R]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __get__(self, instance: object, cls: type | None = None) -> Function: ...

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> str: ...


def jit(function: Callable[P, R]) -> Jitted[P, R]:
    """`function` as native code. It may be a whole training step: forward, `backward()` and the update.

    The first two calls with arguments of a kind run eagerly, and are traced. Later calls return what
    `function` would, to rounding. What cannot be compiled raises `JitError`.
    `jit(f).explain(*args)` tells which steps are left to Python, and why.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not a {type(function).__name__}")
    return Compiled(function)
