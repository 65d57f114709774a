"""Operations that users declare."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..ops import Op, Operand, Params, Value
from ..ops.base import Rule
from ..ops.results import is_record, pack, unpack
from ..safety.hosts import Host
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
    if isinstance(x, Tensor):
        return +x if x.is_leaf and x.requires_grad else Tensor.of(x.cell.held, x.node)
    return x.copy() if isinstance(x, np.ndarray) else x


def _tracked(x: Value) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


class Primitive(Op):
    """A function of plain arrays, with derivative rules that `defvjp` gives it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        forward = Host(self._forward)  # or jit would take a call on plain values for a constant
        super().__init__(getattr(function, "__name__", "primitive"), forward, joint=self._no_rules)
        functools.update_wrapper(self, function, updated=())
        self.function = function

    def __call__(self, *args: Value, **params: Any) -> Any:
        nested = [x for arg in args if isinstance(arg, list | tuple | dict) for x in leaves(arg)]
        if any(isinstance(x, Operand) for x in nested + leaves(params)):
            raise TypeError(f"{self.name} takes Tensors as positional arguments only, each on its own")
        params = {name: _private(x) for name, x in params.items()}  # the rules see what the forward saw
        out = self.record(*args, **params)
        return unpack(out) if is_record(out) else out

    def __reduce__(self) -> str:
        return self.function.__qualname__  # by name, as functions are pickled

    def defvjp(self, *rules: Rule | None) -> Self:
        """Give one `rule(g, out, *args, **kwargs)` per input, or None for one that has no derivative.

        If the function returns a tuple, `g` and `out` are tuples too.
        """
        self.rules = _Rules(functools.partial(self._rule, i, rule) for i, rule in enumerate(rules))
        self.rules.missing = self._no_rule
        self.joint = None
        return self

    def _forward(self, *args: Value, **params: Any) -> Value:
        out = self.function(*map(_private, args), **params)
        for x in out if isinstance(out, tuple) and out else [out]:
            if isinstance(x, tuple | Tensor) or x is None:
                raise TypeError(
                    f"{self.name} must return a plain number or array, or a tuple of them, "
                    f"not {type(x).__name__}"
                )
        return pack(list(map(as_value, out))) if isinstance(out, tuple) else as_value(out)

    def _no_rules(self, *args: Value, **params: Any) -> Value:
        raise RuntimeError(f"{self.name} has no derivative yet: give it one with {self.name}.defvjp(rule)")

    def _no_rule(self, i: int) -> Any:
        raise RuntimeError(f"{self.name} has no rule for input {i}: defvjp takes one rule per input")

    def _rule(self, i: int, rule: Rule | None, *args: Value, **params: Any) -> Value:
        if rule is None:
            self._no_rule(i)
        count = 0
        if is_record(args[1]):  # several results, each of which goes as an argument of its own
            outs = unpack(args[1])
            gs = [np.zeros(x.shape, x.dtype)[()] if g is None else g for g, x in zip(unpack(args[0]), outs)]
            count, args = len(outs), (*gs, *outs, *args[2:])
        call = functools.partial(self._checked, i, rule, params, count)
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
        if (
            any(map(_tracked, args[: count or 1])) and not _tracked(share) and np.any(share)
        ):  # it is linear in g, or else zero
            raise TypeError(f"{advice} (its result does not depend on g)")
        return share

    def _checked(self, i: int, rule: Any, params: Params, count: int, *values: Value) -> Value:
        values = tuple(map(_private, values))
        g, out = (values[:count], values[count : 2 * count]) if count else values[:2]
        args = values[2 * (count or 1) :]
        share = rule(g, out, *args, **params)
        if share is None:
            raise TypeError(f"the rule for input {i} of {self.name} returned None")
        share = share if isinstance(share, Operand) else as_value(share)
        shape = np.shape(args[i])
        # A rule may leave its result as broadcast as the output is; the engine sums it.
        broadcast = not count and share.shape == out.shape and len(shape) <= out.ndim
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
