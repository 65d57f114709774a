"""What a result remembers of where it came from, for the formulas in shortcuts.py.

A trail belongs to a Tensor, not to its node, so it holds under no_grad() and after the graph is released.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ..mode import MODE
from ..ops import Op, Operand, Params, Value
from ..ops.activations import sigmoid, softmax
from ..ops.arithmetic import add, divide, multiply, negative, positive, subtract
from ..ops.functions import absolute, fabs
from ..ops.indexing import getitem
from ..ops.norms import hypot, norm
from ..ops.shape import astype, broadcast_to, full_like, reshape, transpose
from ..ops.statistics import std
from ..values import NUMBERS, as_value
from .cells import leaf
from .state import Stateful

if TYPE_CHECKING:
    from ..tensor import Tensor

PROBABILITIES = frozenset({sigmoid, softmax})
KINKS = frozenset({absolute, fabs, hypot, norm, std})
ORIGINS = PROBABILITIES | KINKS
MOST_STEPS = 8  # after the origin; a limit, so that a loop does not pile them up

_MOVES = frozenset({astype, broadcast_to, getitem, positive, reshape, transpose})


@dataclass(slots=True)
class Step:
    """`op(*args, **params)`, with the value that is followed in the place of `args[position]`."""

    op: Op
    args: tuple[Value, ...]
    position: int
    params: Params

    def __call__(self, x: Tensor) -> Tensor:
        return self.op(*self.args[: self.position], x, *self.args[self.position + 1 :], **self.params)  # type: ignore[no-any-return]


@dataclass(slots=True)
class Trail:
    """The value is `origin(*args, **params)` after `steps`, then `1 - that` and `-that` if so marked."""

    origin: Op
    args: tuple[Value, ...]
    params: Params
    steps: tuple[Step, ...] = ()
    path: tuple[int, ...] = ()  # for each node since the origin's, which of its inputs leads back
    flipped: bool = False
    negated: bool = False
    # What `replayed` gave before each step. Or a loop over `log(a[i])` would redo all of `a` each time.
    kept: tuple[dict[object, Tensor], ...] = field(default=(), repr=False)

    @staticmethod
    def started(op: Op, args: Sequence[Value], params: Params, out: Tensor) -> Trail | None:
        if op in KINKS and not out.cell.node.requires_grad:
            return None
        trail = Trail(op, tuple([frozen(x, out) for x in args]), params, kept=({},))
        return trail if MODE.get().recording else trail.detached()

    @staticmethod
    def continued(op: Op, args: Sequence[Value], params: Params, out: Tensor) -> Trail | None:
        """The trail of `out`, if it came from one of `args` by a step that a shortcut can see through."""
        for i, x in enumerate(args[:2]):
            trail = trail_of(x)
            if trail is None or len(trail.path) == MOST_STEPS:
                continue
            if trail.origin in PROBABILITIES and (signs := trail.signs_after(op, args, i)):
                steps = [_step(op, args, 0, params, out)] if op in _MOVES else _fitting(x, out)
            elif trail.origin in KINKS and out.requires_grad and _passes_squares(op, i):
                steps, signs = [_step(op, args, i, params, out)], (False, False)
            else:
                continue
            kept = trail.kept and (*trail.kept, *[{} for _ in steps])
            steps = [*trail.steps, *steps]
            trail = Trail(
                trail.origin, trail.args, trail.params, tuple(steps), (*trail.path, i), *signs, kept
            )
            return trail if MODE.get().recording else trail.detached()
        return None

    def signs_after(self, op: Op, args: Sequence[Value], i: int) -> tuple[bool, bool] | None:
        if op in _MOVES:
            return (self.flipped, self.negated) if i == 0 else None
        if op is negative:
            return self.flipped, not self.negated
        if op is (add if self.negated else subtract) and self.origin is sigmoid and _is_one(args[1 - i]):
            return not self.flipped, op is subtract and i == 0  # -a + 1, 1 - a, or a - 1
        return None

    def detached(self) -> Trail | None:
        if self.origin in KINKS:
            return None  # their shortcuts only concern gradients
        return replace(self, args=(self.args[0].detach(),), kept=tuple([{} for _ in self.kept]))

    def replayed(self, start: Callable[..., Tensor]) -> Tensor:
        """`start(*args, **params)` in the place of the origin, taken through the same steps."""
        mode = MODE.get()
        key, done = (mode.tracer, mode.recording), len(self.steps) if self.kept else 0
        while done and key not in self.kept[done - 1]:
            done -= 1
        x = self.kept[done - 1][key] if done else start(*self.args, **self.params)
        for i in range(max(done - 1, 0), len(self.steps)):
            if self.kept:
                self.kept[i][key] = x
            x = self.steps[i](x)
        return x


def trail_of(x: object) -> Trail | None:
    if not isinstance(x, Stateful) or x.cell.trail is None:
        return None
    x.cell.current()  # which forgets it if the value has been written to
    return x.cell.trail


def frozen(x: Value, beside: Stateful) -> Value:
    """`x` as it is now, whatever is written to it later."""
    if type(x) in NUMBERS:
        return x
    if isinstance(x, Stateful):
        node = x.node
        return type(x).of(x.cell.held, node)
    value = x.copy("K") if isinstance(x, Operand) else as_value(x)
    return type(beside).of(value, leaf(value, False, x if type(x).__weakrefoffset__ else None))


def is_scaling(step: Step) -> bool:
    return step.op not in _MOVES


def _passes_squares(op: Op, i: int) -> bool:
    return op is multiply or (i == 0 and (op is divide or op is negative or op in _MOVES))


def _step(op: Op, args: Sequence[Value], i: int, params: Params, out: Tensor) -> Step:
    return Step(op, tuple([None if k == i else frozen(x, out) for k, x in enumerate(args)]), i, params)


def _fitting(x: Tensor, out: Tensor) -> list[Step]:
    """The 1 in `1 - a` may be of a wider shape or dtype."""
    steps = [Step(astype, (None,), 0, {"dtype": out.dtype})] if out.dtype != x.dtype else []
    return steps + ([Step(broadcast_to, (None,), 0, {"shape": out.shape})] if out.shape != x.shape else [])


def _is_one(x: Value) -> bool:
    """Whether `x` is all ones, and would be on every call of a compiled function."""
    if isinstance(x, Stateful):
        if x.node.op is full_like:
            return bool(x.node.params["fill"] == 1)
        return not MODE.get().recording and _is_one(x.cell.held)
    return not isinstance(x, Operand) and bool(x == 1 if type(x) in NUMBERS else np.all(np.equal(x, 1)))
