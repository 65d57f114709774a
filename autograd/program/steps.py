"""The one form of a computation, for the compiler and the formulas: steps, each distinct one held once."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ..ops import Op, Params, Value
from ..ops.shape import broadcast_to, transpose
from .rewriting import Rewrites

Shape = tuple[int, ...]
DType = np.dtype[Any]
Form = tuple[Shape, DType, bool]  # and whether it is weak

INPUT = Op("input", NotImplemented)
CONSTANT = Op("constant", NotImplemented)
CALL = Op("call", NotImplemented)  # `value` is a Python function, called each time and in order
CHECK = Op("check", NotImplemented)  # unless its first input is true, calls `value` with the others
PYTHON_NUMBERS = (float, int, bool)


class Step:
    """`op(*args, **params)`, of a known shape and dtype. A weak one is a Python number (see NEP 50)."""

    __slots__ = ("args", "dtype", "index", "op", "params", "shape", "size", "value", "weak")

    def __init__(
        self, op: Op, args: tuple[Step, ...], params: Params, shape: Shape, dtype: DType, weak: bool = False
    ) -> None:
        self.op, self.args, self.params = op, args, params
        self.shape, self.dtype, self.weak = shape, dtype, weak
        self.size = math.prod(shape) if shape else 1
        self.value: Any = None
        self.index = -1

    @property
    def form(self) -> Form:
        return self.shape, self.dtype, self.weak

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def is_a(self, *ops: Op) -> bool:
        return self.op in ops


def form_of(value: Value) -> Form:
    if type(value) in PYTHON_NUMBERS:
        return (), np.dtype(type(value)), True
    return value.shape, value.dtype, False


def _frozen(setting: Any) -> Hashable:
    if isinstance(setting, dict):
        return tuple([(name, _frozen(value)) for name, value in setting.items()])
    if isinstance(setting, list | tuple):
        return tuple(map(_frozen, setting))
    if isinstance(setting, np.ndarray):
        return setting.shape, setting.dtype, setting.tobytes()
    if isinstance(setting, int | float | slice | np.generic | np.dtype):
        return repr(setting)  # which tells 1 from 1.0, and 0.0 from -0.0
    return setting if isinstance(setting, Hashable) else id(setting)  # the step keeps it alive, and so its id


def key_of(op: Op, args: tuple[Step, ...], params: Params) -> Hashable:
    """What equal steps have in common. It holds no step, so that it keeps none alive."""
    key = (op, *[arg.index for arg in args])
    return (*key, _frozen(params)) if params else key


class Program:
    """Steps in the order of their making. Two programs with equal `keys` compute the same."""

    def __init__(self, rewrites: Rewrites[Step]) -> None:
        self.rewrites = rewrites
        self.steps: list[Step] = []
        self.effects: list[Step] = []
        self._known: dict[Hashable, Step] = {}

    def keys(self) -> list[Hashable]:
        return list(self._known)

    def _append(self, key: Hashable, step: Step) -> Step:
        step.index = len(self.steps)
        self.steps.append(step)
        self._known[key] = step
        return step

    def add(
        self, op: Op, args: tuple[Step, ...], params: Params, shape: Shape, dtype: DType, weak: bool = False
    ) -> Step:
        """The step for this operation: an earlier equal one, a simpler one, or a new one."""
        # A graph of scalars has very many steps of two inputs, and few of them have a rewrite.
        key = (
            (op, args[0].index, args[1].index) if len(args) == 2 and not params else key_of(op, args, params)
        )
        if step := self._known.get(key):
            return step
        step = Step(op, args, params, shape, dtype, weak)
        targets = self.rewrites.by_target
        simpler = self.rewrites.apply(step, self) if op in targets or op.kind in targets else None
        return simpler or self._append(key, step)

    def unique(self, op: Op, args: tuple[Step, ...], form: Form, value: Any = None) -> Step:
        """A step that is shared with no other: an input, an effect or a copy."""
        step = Step(op, args, {}, *form)
        step.value = value
        if op is CALL or op is CHECK:
            self.effects.append(step)
        return self._append((op, len(self.steps), form, *[arg.index for arg in args]), step)

    def constant(self, value: Value) -> Step:
        if type(value) in PYTHON_NUMBERS or isinstance(value, np.generic):
            key: Any = (type(value), value if value and value == value else repr(value))
        else:
            value = np.asarray(value)
            if value.size and (value.ndim == 0 or _uniform(value)):
                one = self.constant(value.flat[0])
                return self.add(broadcast_to, (one,), {"shape": value.shape}, value.shape, value.dtype)
            if value.ndim == 2 and value.flags.f_contiguous and not value.flags.c_contiguous:
                turned = (self.constant(value.T),)  # X and X.T share their memory
                return self.add(transpose, turned, {"axes": (1, 0)}, value.shape, value.dtype)
            data = value.tobytes()
            key = (value.shape, value.dtype, data)
            value = np.frombuffer(data, value.dtype).reshape(value.shape)
        if step := self._known.get(key):
            return step
        step = Step(CONSTANT, (), {}, *form_of(value))
        step.value = value
        return self._append(key, step)

    def needed_for(self, results: Iterable[Step]) -> list[Step]:
        """The steps that the results and the effects depend on, in order."""
        live = {*results, *self.effects}
        for step in reversed(self.steps):
            if step in live:
                live.update(step.args)
        return [step for step in self.steps if step in live]


def _uniform(array: Value) -> bool:
    bits = array.view(f"u{array.itemsize}") if array.itemsize <= 8 else array
    return bool(bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all())
