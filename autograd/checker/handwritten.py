"""A plain NumPy function and its hand-written gradient as a `Problem`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..extend import peek
from ..values import as_value
from .arguments import Argument, Arguments, results
from .problem import EPS, Array, Layout, Problem, Pullback, Slot


class Handwritten:
    """`df(*args)` returns a gradient for each argument, nested as they are, or for the first few."""

    def __init__(self, f: Callable[..., Any], df: Callable[..., Any], args: Sequence[Any]) -> None:
        self.f, self.df, self.arguments = f, df, Arguments(f, args)
        found = self.arguments.found
        # Lists, tables and Tensors become the arrays that NumPy code expects.
        self.plain = {a.path: a.value for a in found if not isinstance(a.given, int | np.ndarray)}
        numeric = [a for a in found if a.value.dtype.kind != "b"]
        self.checked = [a for a in numeric if a.value.dtype.kind == "f"]
        self.x = Layout(a.slot for a in self.checked).join(a.value for a in self.checked)
        self.inputs = Layout(a.slot for a in self.checked)
        claimed = self._claims(df(*self._args(self.x)), numeric)
        self.checked = [a for a, g in zip(numeric, claimed) if g is not None]
        if not self.checked:
            raise ValueError("there is nothing to check: grad returned no gradient for any argument")
        self.fixed = [a.name for a in found if all(a is not other for other in self.checked)]
        self.inputs = Layout(a.slot for a in self.checked)
        self.x = self.inputs.join(a.value for a in self.checked)
        self.outputs = Layout(Slot(name, y.shape, y.dtype) for name, y in self._results(self.x))
        self.misshapen: dict[int, tuple[int, ...]] = {}  # the shapes of gradients that do not fit their slot

    def _args(self, x: Array, as_given: bool = False) -> tuple[Any, ...]:
        values = {path: value.copy() for path, value in self.plain.items()}
        for a, value in zip(self.checked, self.inputs.split(x)):
            values[a.path] = value.astype(a.value.dtype) if as_given and a.slot.eps > EPS else value
        return self.arguments.replaced(values)

    def _results(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        out = self.f(*self._args(x, as_given))
        if (
            isinstance(out, tuple)
            and out
            and np.ndim(peek(out[0])) == 0
            and isinstance(out[-1], dict | tuple)
        ):
            out = out[0]  # (cost, cache), as a forward pass often returns
        return [(name, as_value(peek(y))) for name, y in results(out)]

    def is_finite_as_given(self) -> bool:
        return all(np.isfinite(y).all() for _, y in self._results(self.x, as_given=True))

    def _claims(self, claimed: Any, wanted: list[Argument]) -> list[Any]:
        """What `df` says of each wanted argument, or None."""
        args, names = self.arguments.args, self.arguments.names
        if claimed is None:
            raise TypeError("grad returned None: does it lack a return?")
        if isinstance(claimed, dict) and not (isinstance(args[0], dict) and _has_any(claimed, args[0])):
            per_argument = [_under(claimed, name) for name in names]
        elif isinstance(claimed, tuple | list) and not _is_like(claimed, args[0], len(args)):
            per_argument = list(claimed)
            if len(claimed) > len(args):
                raise ValueError(f"grad returned {len(claimed)} gradients, for {len(args)} argument(s)")
        else:
            per_argument = [claimed]
        per_argument += [None] * (len(args) - len(per_argument))
        return [_follow(per_argument[a.path[0]], a) for a in wanted]

    def _gradients(self, x: Array, as_given: bool) -> list[Array]:
        return [as_value(peek(g)) for g in self._claims(self.df(*self._args(x, as_given)), self.checked)]

    def _fitted(self, found: list[Array]) -> Array:
        """The gradients as one vector. A wrong shape is noted, and broadcast as an update would do."""
        parts = []
        for k, (slot, g) in enumerate(zip(self.inputs.slots, found)):
            if g.shape != slot.shape and not g.size == slot.size == 1:
                self.misshapen[k] = g.shape
            if g.size == slot.size:
                parts.append(g.reshape(slot.shape))
            elif g.ndim <= len(slot.shape) and all(
                n in (1, m) for n, m in zip(g.shape[::-1], slot.shape[::-1])
            ):
                parts.append(g)
            else:
                parts.append(0.0)
        return self.inputs.join(parts)

    def problem(self) -> Problem:
        """For a function of many outputs, `df` gives the Jacobian, or the gradient of their sum."""
        out, whole = self.outputs, self.outputs.slots[0].shape

        def function(x: Array) -> Array:
            return out.join(y for _, y in self._results(x))

        self.kind = "sum"
        if out.size > 1:
            shapes = [g.shape for g in self._gradients(self.x, False)]
            self.unsummed = probe = Problem(self.inputs, out, self.x, function, lambda x: lambda u: 0 * x)
            if len(out.slots) == 1 and shapes == [whole + slot.shape for slot in self.inputs.slots]:
                self.kind = "jacobian"
            elif all(map(probe.is_elementwise, self.inputs.spans)):
                self.kind = "elementwise"  # which lets each output be tested to its own precision
            else:
                total = Layout([Slot("sum(out)", (), max(out.slots, key=lambda slot: slot.eps).dtype)])
                return Problem(self.inputs, total, self.x, lambda x: function(x).sum()[None], self.linearize)
        return Problem(self.inputs, out, self.x, function, self.linearize)

    def linearize(self, x: Array, as_given: bool = False) -> Pullback:
        found = self._gradients(x, as_given)
        if self.kind == "jacobian":
            matrix = np.hstack([g.reshape(self.outputs.size, -1) for g in found])
            return lambda u: u @ matrix
        gradient = self._fitted(found)
        if self.kind == "elementwise":
            return lambda u: np.tile(u, len(found)) * gradient
        return lambda u: u[0] * gradient


def _under(claimed: dict[Any, Any], key: Any) -> Any:
    """Students keep the gradient of "W1" under "W1" or "dW1"."""
    return claimed.get(key, claimed.get(f"d{key}"))


def _has_any(claimed: dict[Any, Any], given: dict[Any, Any]) -> bool:
    return any(_under(claimed, key) is not None for key in given)


def _is_like(claimed: Sequence[Any], first: Any, count: int) -> bool:
    """Whether a list or tuple is the gradient of the first argument, rather than one for each argument."""
    if isinstance(first, dict) or not (isinstance(first, list | tuple) or np.ndim(peek(first))):
        return False
    if len(claimed) != len(first):
        return len(claimed) > count
    if not len(first):
        return False
    return _depth(claimed[0]) == _depth(
        first[0] if isinstance(first, list | tuple) else np.asarray(peek(first))[0]
    )


def _depth(x: Any) -> int:
    if isinstance(x, dict | list | tuple):
        return 1 + _depth(next(iter(x.values() if isinstance(x, dict) else x), 0))
    return int(np.ndim(peek(x)))


def _follow(claimed: Any, argument: Argument) -> Any:
    for key in argument.path[1:]:
        if claimed is None:
            break
        try:
            found = _under(claimed, key) if isinstance(claimed, dict) else claimed[key]
            if found is None and isinstance(claimed, dict) and key not in claimed:
                raise KeyError(key)
        except (LookupError, TypeError):
            if argument.value.dtype.kind != "f":
                return None
            raise ValueError(
                f"grad returned no gradient for {argument.name}: nest the gradients as the arguments are, "
                "with None for one that is not to be checked"
            ) from None
        claimed = found
    return claimed
