"""Gradients of functions, as functions."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from ..fast.garbage import without_full_collections
from ..values import one_like
from .runs import Argnums, Function, Run, in_dtype, matching, run_at


class Transformed:
    """What a transform returns. Unlike a closure, it can be pickled if its function can."""

    def __init__(self, name: str, f: Function) -> None:
        if not callable(f):
            raise TypeError(
                f"{name} takes a function, not {type(f).__name__}: for a Tensor, call t.backward()"
            )
        self.__name__ = self.__qualname__ = f"{name}({getattr(f, '__name__', type(f).__name__)})"
        self.__wrapped__ = f

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


class Derivative(Transformed):
    def __init__(
        self, name: str, read: Callable[[Run], Any], f: Function, argnums: Argnums, has_aux: bool
    ) -> None:
        super().__init__(name, f)
        self.read, self.argnums, self.has_aux = read, argnums, has_aux

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return without_full_collections(
            lambda: self.read(run_at(self.__wrapped__, self.argnums, args, kwargs, self.has_aux))
        )


def _gradient(run: Run) -> Any:
    if len(run.outputs) > 1 or run.out.size != 1:
        found = f"shape {run.out.shape}" if len(run.outputs) == 1 else f"{len(run.outputs)} results"
        advice = "sum them, or use jacobian" + ", or pass has_aux=True for a pair" * (len(run.outputs) > 1)
        raise ValueError(f"grad needs a function that returns one number, not {found}: {advice}")
    return _gradient_of_sum(run)


def _gradient_of_sum(run: Run) -> Any:
    return run.with_aux(run.as_arguments(run.pull(one_like(run.out))))


def _value_and_gradient(run: Run) -> tuple[Any, Any]:
    if not run.has_aux:
        return run.value(), _gradient(run)
    gradient, aux = _gradient(run)
    return (run.value(), aux), gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of `f`, which returns one number, with respect to the argument(s) at `argnums`.

    With `has_aux`, `f` returns `(number, aux)`, and the function returns `(gradient, aux)`.
    """
    return Derivative("grad", _gradient, f, argnums, has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the function returns `(value, gradient)`, from one call of `f`.

    With `has_aux`, `f` returns `(value, aux)`, and the function returns `((value, aux), gradient)`.
    """
    return Derivative("value_and_grad", _value_and_gradient, f, argnums, has_aux)


def elementwise_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of the sum of `f`'s result: if `f` works entry by entry, the slope at each entry."""
    return Derivative("elementwise_grad", _gradient_of_sum, f, argnums, has_aux)


def vjp(f: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*args)`, and a function from the gradient of that result to a tuple: one gradient per argument.

    With `has_aux`, `f` returns `(result, aux)`, and `aux` comes third.
    """
    run = Run(lambda args: f(*args), args, has_aux)

    def pullback(cotangent: Any) -> Any:
        seed = in_dtype(matching(cotangent, run.result, run.outputs, "the cotangent"), run.out.dtype)
        return run.as_arguments(run.pull(seed), seed)

    return (run.value(), pullback, run.aux()) if has_aux else (run.value(), pullback)
