"""Operations that users declare."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..extend import Host
from ..ops import Op, Operand, Params, Value
from ..ops.base import Rule
from ..tensor import Tensor
from ..tree import leaves
from ..values import as_value


class RuleShapeError(ValueError):
    """A rule's result cannot be the gradient of its input."""

    operation: str
    given: tuple[int, ...]
    wanted: tuple[int, ...]


def _private(x: Value) -> Value:
    """A copy, so that users' code may write to what it is given."""
    return x.copy() if isinstance(x, np.ndarray) else x


def _tracked(x: Value) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


class Primitive(Op):
    """A function of plain arrays, with derivative rules that `defvjp` gives it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(getattr(function, "__name__", "primitive"), self._forward, joint=self._no_rules)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self._on_plain_values = Host(self._forward)  # which jit would otherwise take for a constant

    def __call__(self, *args: Value, **params: Any) -> Any:
        nested = [x for arg in args if isinstance(arg, list | tuple | dict) for x in leaves(arg)]
        if any(isinstance(x, Operand) for x in nested + leaves(params)):
            raise TypeError(f"{self.name} takes Tensors as positional arguments only, each on its own")
        params = {name: _private(x) for name, x in params.items()}  # the rules see what the forward saw
        if not any(isinstance(x, Operand) for x in args):
            return self._on_plain_values(*args, **params)
        return super().__call__(*args, **params)

    def __reduce__(self) -> str:
        return self.function.__qualname__  # by name, as functions are pickled

    def defvjp(self, *rules: Rule | None) -> Self:
        """Give one `rule(g, out, *args, **kwargs)` per input, or None for one that has no derivative."""
        self.rules = _Rules(functools.partial(self._rule, i, rule) for i, rule in enumerate(rules))
        self.rules.missing = self._no_rule
        self.joint = None
        return self

    def _forward(self, *args: Value, **params: Any) -> Value:
        out = self.function(*map(_private, args), **params)
        if isinstance(out, tuple | Tensor) or out is None:
            raise TypeError(f"{self.name} must return one plain number or array, not {type(out).__name__}")
        return as_value(out)

    def _no_rules(self, *args: Value, **params: Any) -> Value:
        raise RuntimeError(f"{self.name} has no derivative yet: give it one with {self.name}.defvjp(rule)")

    def _no_rule(self, i: int) -> Any:
        raise RuntimeError(f"{self.name} has no rule for input {i}: defvjp takes one rule per input")

    def _rule(self, i: int, rule: Rule | None, *args: Value, **params: Any) -> Value:
        if rule is None:
            self._no_rule(i)
        call = functools.partial(self._checked, i, rule, params)
        if not any(isinstance(arg, Tensor) for arg in args):
            return Host(call)(*args)  # under jit it runs on real arrays each time, so it may use any library
        advice = (
            f"jvp and higher derivatives run the rule for input {i} of {self.name} on Tensors: "
            "write it with supported operations, and without .data"
        )
        try:
            share = call(*args)
        except RuleShapeError:
            raise
        except (TypeError, ValueError, AttributeError) as error:
            raise TypeError(f"{advice} ({error})") from error
        if _tracked(args[0]) and not _tracked(share) and np.any(share):  # it is linear in g, or else zero
            raise TypeError(f"{advice} (its result does not depend on g)")
        return share

    def _checked(self, i: int, rule: Any, params: Params, g: Value, out: Value, *args: Value) -> Value:
        share = rule(_private(g), _private(out), *map(_private, args), **params)
        if share is None:
            raise TypeError(f"the rule for input {i} of {self.name} returned None")
        share = share if isinstance(share, Operand) else as_value(share)
        shape = np.shape(args[i])
        # A rule may leave its result as broadcast as the output is; the engine sums it.
        broadcast = share.shape == out.shape and len(shape) <= out.ndim
        if share.shape != shape and not (
            broadcast and all(n in (1, m) for n, m in zip(shape[::-1], out.shape[::-1]))
        ):
            error = RuleShapeError(
                f"the rule for input {i} of {self.name} returned shape {share.shape}, "
                f"but that input has {shape}"
            )
            error.operation, error.given, error.wanted = self.name, share.shape, shape
            raise error
        return share


class _Rules(tuple[Rule, ...]):
    missing: Callable[[int], Any]

    def __getitem__(self, i: Any) -> Any:
        return super().__getitem__(i) if i < len(self) else self.missing(i)


def primitive(function: Callable[..., Any]) -> Primitive:
    """Make a function of plain arrays an operation on Tensors. Then call its `defvjp`."""
    return Primitive(function)
