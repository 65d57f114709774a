"""Stand-ins for arrays and numbers, which compute as usual and write down each step."""

from __future__ import annotations

import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

import numpy as np

from ..libraries import is_ours
from ..mode import MODE
from ..ops import Op, Operand, Params, Value
from ..ops.arithmetic import add, multiply, positive
from ..ops.indexing import getitem
from ..ops.results import is_record
from ..ops.shape import refuse_other_class
from ..ops.updates import At
from ..ops.views import VIEWS, View, Writable, laid_out, link
from ..values import NUMBERS, as_value
from .opaque import Opaque, refusing_other_attributes
from .steps import PYTHON_NUMBERS, DType, Shape, Step, form_of

if TYPE_CHECKING:
    from .tracing import Trace


def is_data(x: Any) -> bool:
    return type(x) in PYTHON_NUMBERS or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiub")


def concrete(value: Value) -> Value:
    return value.value if type(value) is Traced else value


def innermost() -> Trace | None:
    """The trace that is being written just now."""
    return getattr(MODE.get().tracer, "trace", None)


def weakened(x: Value) -> Value:
    """A scalar as Python's number, which takes the dtype of the array that it meets."""
    if type(x) is not Traced:
        return np.asarray(x).item()
    if x.step.weak:
        return x
    return Traced(x.program, x.program.add(positive, (x.step,), {}, (), x.dtype, True), weakened(x.value))


def _is_weak(x: Any) -> bool:
    return x.step.weak if type(x) is Traced else type(x) in PYTHON_NUMBERS


def _as_python_does(method: Callable[..., Any]) -> Callable[..., Any]:
    """An operator that NumPy carries out, but that Python's numbers answer with one of their own."""

    def operator(*args: Any) -> Any:
        out = method(*args)
        return weakened(out) if type(out) is Traced and all(map(_is_weak, args)) else out

    return operator


@functools.cache
def _as_op(function: Callable[..., Any]) -> Op:
    """An operation for a ufunc or an operator that has no derivative rule."""
    return Op(f"plain {function.__name__}", function)


@refusing_other_attributes
class Traced(Opaque, Writable):
    """Stands for an array or a number while a function is traced, and holds its value in this call."""

    __slots__ = ("__weakref__", "_view", "followers", "locked", "program", "step", "value")

    def __init__(self, trace: Trace, step: Step, value: Value, locked: bool = False) -> None:
        self.program, self.step, self.value = trace, step, value
        self.locked = locked  # whether a write would have to reach an array outside the program
        self._view: View | None = None
        self.followers: list[weakref.ref[Traced]] | None = None  # its views

    @property
    def shape(self) -> Shape:
        return self.step.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        raise self.program.refuse("jit cannot set an array's .shape: write x = x.reshape(shape)")

    @property
    def dtype(self) -> DType:
        return self.step.dtype

    @property
    def size(self) -> int:
        return self.step.size

    @property
    def is_weak(self) -> bool:
        return self.step.weak

    def _apply(self, op: Op, args: Sequence[Value], params: Params) -> Any:
        trace = self.program
        if trace.thread != get_ident():
            return self._hand_over(op, args, params)
        if op is add or op is multiply:  # the bulk of a graph of scalars, which has very many steps
            x, y = args
            if (
                type(x) is type(y) is Traced
                and type(x.value) is type(y.value) is np.float64
                and x.program is y.program
            ):
                step = trace.add(op, (x.step, y.step), params, (), x.dtype)
                return Traced(trace, step, op.forward(x.value, y.value))
        values, steps = [], []
        for arg in args:
            if type(arg) is Traced and arg.program is trace:
                values.append(arg.value)
                steps.append(arg.step)
            elif type(arg) is Traced and arg.program.open:
                if arg.program.start > trace.start:
                    return arg._apply(op, args, params)
                values.append(arg.value)
                steps.append(trace.step_of(arg))
            elif isinstance(arg, Operand):
                return self._hand_over(op, args, params)
            elif type(op) is Op:  # a primitive may take anything
                refuse_other_class(arg)
                value = arg if type(arg) in NUMBERS or is_record(arg) else as_value(arg, copy=False)
                values.append(value)
                steps.append(trace.constant(value))
        if op.composite and trace.expands:
            return self._linked(op.forward(*args, **params), op, args, params)
        if type(op) is not Op:  # a user's primitive, which may read state of its own
            return trace.call(op.forward, args, params)
        if op is getitem and any(type(a) is Traced and a.dtype == bool for a in args[1:]):
            raise trace.refuse(
                "x[mask] has a shape that changes with the mask's values, which jit cannot compile: "
                "write np.where(mask, x, 0)"
            )
        try:
            value = op.forward(*values, **params) if params else op.forward(*values)
        except (IndexError, ArithmeticError, np.linalg.LinAlgError) as error:
            if op is not getitem or len(args) > 1:  # a fixed index fails on every call
                trace.failure = type(error).__name__
            raise
        out = Traced(trace, trace.add(op, tuple(steps), params, *form_of(value)), value)
        return self._linked(out, op, args, params)

    def _linked(self, out: Value, op: Op, args: Sequence[Value], params: Params) -> Value:
        if op in VIEWS and out.shape:
            link(out, op, args, params)
        return out

    def _hand_over(self, op: Op, args: Sequence[Value], params: Params) -> Any:
        """Among the operands is a Tensor, or a stand-in that outlived its trace."""
        closed = [type(arg) is Traced and not arg.program.open for arg in args]
        for arg in itertools.compress(args, closed):
            arg.program.note_late_use()
            if arg.program.thread and arg.step.value != "state":
                raise arg.program.refuse("jit cannot follow values into another thread")
        return op.record(*[arg.value if shut else arg for arg, shut in zip(args, closed)], **params)

    def _unsupported(self, what: str, function: Callable[..., Any], args: Any, kwargs: Params) -> Any:
        if isinstance(function, np.ufunc) and function.nout == 1 and not kwargs:
            return _as_op(function)(*args)
        if not self.program.open:
            return function(*map(concrete, args), **kwargs)
        raise self.program.refuse(
            f"{what} is not supported under jit: call it outside, or wrap it in a @primitive"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Value, **kwargs: Any) -> Any:
        out = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        return (
            out.astype(out.dtype) if type(out) is Traced and out.step.weak else out
        )  # never a Python number

    def __copy__(self, memo: object = None) -> Traced:
        return self.copy("K")

    __deepcopy__ = __copy__

    def setflags(self, write: bool) -> None:
        self.locked = self.locked or not write

    def plain(self) -> Value:
        """A copy of the value in this call."""
        return self.value.copy()[()] if isinstance(self.value, np.ndarray) else self.value

    # Writes: ops/views.py has NumPy's rules for them

    def _alias(self) -> Traced:
        return Traced(self.program, self.step, self.value)

    def _follow(self, view: View | None) -> None:
        self._view = view
        if view:
            view.root.followers = view.root.followers or []
            view.root.followers.append(weakref.ref(self))

    def _layout(self) -> Value:
        return self.value

    def _lay_out(self, like: Value) -> None:
        self.value = laid_out(self.value, like)

    def _changes_in_place(self) -> bool:
        return bool(self.shape) or (self.locked and type(self.value) is np.ndarray)

    def _store(self, at: At | None, value: Value) -> None:
        if self.locked or not self.program.open:
            raise self.program.refuse(
                "jit cannot write into an argument or a read-only array: write to x.copy(), "
                "or x = x + ..., and return that"
            )
        (innermost() or self.program).note_write(self)
        new = at.set(value) if at else value
        if type(new) is not Traced:  # a Tensor
            new = new._constant("writing it into a plain array", "array = array + t, or np.zeros(n, like=t)")
        self.program, self.step, self.value = new.program, new.step, laid_out(new.value, self.value)
        views = [view for reference in self.followers or () if (view := reference()) is not None]
        for view in views:
            if view._view and view.program.open:
                new = view._view.of(self)
                view.program, view.step, view.value = new.program, new.step, new.value
        self.followers = list(map(weakref.ref, views))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(x, float)` in the user's code takes the branch that it takes eagerly."""
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return Traced if package in ("numpy", "scipy") or is_ours(package) else type(self.value)

    def __invert__(self) -> Any:
        return -1 - self if self.step.weak else super().__invert__()

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __lshift__ = _as_python_does(lambda self, other: np.left_shift(self, other))
    __rlshift__ = _as_python_does(lambda self, other: np.left_shift(other, self))
    __rshift__ = _as_python_does(lambda self, other: np.right_shift(self, other))
    __rrshift__ = _as_python_does(lambda self, other: np.right_shift(other, self))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {self.shape}>" if self.program.open else repr(self.value)


_BOTH_WAYS = [side + name for name in ("floordiv", "mod", "and", "or", "xor") for side in ("", "r")]
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "abs", *_BOTH_WAYS):
    setattr(Traced, f"__{_name}__", _as_python_does(getattr(Operand, f"__{_name}__")))
