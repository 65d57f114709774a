"""Stand-ins for arrays and numbers, which compute as usual and write down each step."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..graph import tick
from ..libraries import is_ours
from ..mode import MODE, using
from ..ops import Op, Operand, Params, Value
from ..ops.arithmetic import add, multiply, positive
from ..ops.indexing import getitem
from ..ops.results import is_record
from ..ops.shape import refuse_other_class
from ..ops.updates import At
from ..ops.views import VIEWS, View, Writable, laid_out, link
from ..values import NUMBERS, as_value
from .rewrites import REWRITES
from .steps import CALL, CHECK, PYTHON_NUMBERS, DType, Program, Shape, Step, form_of

if TYPE_CHECKING:
    from .loop import Compiler

MAX_STEPS = 250_000  # in one trace; each takes about a kilobyte while it is compiled


class JitError(RuntimeError):
    """The function cannot be compiled; the message says why, and what to write."""


class Trace(Program):
    """A program being written. Once it is closed, its stand-ins act as their plain values."""

    expands: ClassVar[bool] = True  # whether composite operations are written down as their parts

    def __init__(self, compile_loop: Compiler | None = None) -> None:
        super().__init__(REWRITES)
        self.compile_loop = compile_loop  # for long loops, which the traced call has to run too
        self.start = tick()  # of two open traces, the younger is inside the older
        self.thread: int | None = get_ident()
        self.refusal: JitError | None = None
        self.failure: str | None = None  # the kind of an error that other values might not have raised

    @property
    def open(self) -> bool:
        """Other threads may meet a stand-in inside a shared Tensor. To them it is a plain value."""
        return self.thread == get_ident()

    def close(self) -> None:
        self.thread = None

    def note_late_use(self) -> None:
        """One of its stand-ins is used after it has closed."""

    def note_write(self, target: Traced) -> None:
        """A stand-in, perhaps an outer trace's, is about to change while this is the innermost trace."""

    def _append(self, key: Hashable, step: Step) -> Step:
        if len(self.steps) >= MAX_STEPS and self.open:
            raise self.refuse(
                f"the function takes more than {MAX_STEPS:,} steps, since jit unrolls Python's loops: "
                "write the loop with scan, which is traced once, or compile only the loop's body"
            )
        return super()._append(key, step)

    def refuse(self, reason: str) -> JitError:
        """An error to raise. It is remembered, in case the function catches it and carries on."""
        self.refusal = self.refusal or JitError(reason)
        return self.refusal

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failure = type(error).__name__
            raise

    def step_of(self, value: Value) -> Step:
        if type(value) is Traced and value.program is self:
            return value.step
        if type(value) is Traced and not value.program.open:
            value.program.note_late_use()
        return self.constant(concrete(value))

    def call(self, function: Callable[..., Value], args: Sequence[Value], params: Params) -> Traced:
        """A step that Python carries out on every call."""
        if any(isinstance(setting, Operand) for setting in params.values()):
            raise self.refuse("under jit, pass values that change as positional arguments, not as keywords")
        args = [arg if isinstance(arg, Operand) or is_data(arg) else _Fixed(arg) for arg in args]
        layout = [arg if isinstance(arg, _Fixed) else None for arg in args]

        def bound(*values: Value) -> Value:
            supply = iter(values)
            return function(*[fixed.value if fixed else next(supply) for fixed in layout], **params)

        moving = [arg for arg in args if not isinstance(arg, _Fixed)]
        with using(tracer=None), self.noting_failure():
            value = bound(*[arg.plain() if type(arg) is Traced else arg for arg in moving])
        if isinstance(value, Operand):
            raise self.refuse("under jit, a primitive must get the Tensors that it reads as arguments")
        value = value if type(value) in PYTHON_NUMBERS or is_record(value) else as_value(value)
        return Traced(self, self.unique(CALL, tuple(map(self.step_of, moving)), form_of(value), bound), value)

    def check(self, ok: Traced, complain: Callable[..., Any], values: Sequence[Value]) -> None:
        ok = ok.all() if ok.ndim else ok.astype(bool)
        if not ok.value:
            with self.noting_failure():
                complain(*map(concrete, values))
        moving = [i for i, value in enumerate(values) if isinstance(value, Traced)]
        fixed = [None if i in moving else value for i, value in enumerate(values)]

        def bound(*now: Value) -> None:
            complain(*[now[moving.index(i)] if i in moving else value for i, value in enumerate(fixed)])

        self.unique(
            CHECK, (self.step_of(ok), *[self.step_of(values[i]) for i in moving]), form_of(True), bound
        )


class _Fixed:
    def __init__(self, value: Any) -> None:
        self.value = value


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


def _leaving(
    what: str, plain: Callable[..., Any], instead: str = "Choose with np.where(condition, x, y)"
) -> Callable[..., Any]:
    """A method whose result would be frozen into the program."""

    def method(self: Traced, *args: Any, **kwargs: Any) -> Any:
        if self.program.open:
            raise self.program.refuse(
                f"{what} needs a value that changes from call to call, and jit would freeze it. "
                f"{instead}, or return the value and use it outside the compiled function"
            )
        self.program.note_late_use()
        return plain(self.value, *args, **kwargs)

    return method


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


class Traced(Writable):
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

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {self.shape}>" if self.program.open else repr(self.value)


def _missing(name: str) -> property:
    def get(self: Traced) -> Any:
        value = getattr(self.value, name)
        if self.program.open:
            raise self.program.refuse(
                f".{name} is not supported under jit: use it outside, or in a @primitive"
            )
        return value

    return property(get)


_BOTH_WAYS = [side + name for name in ("floordiv", "mod", "and", "or", "xor") for side in ("", "r")]
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "abs", *_BOTH_WAYS):
    setattr(Traced, f"__{_name}__", _as_python_does(getattr(Operand, f"__{_name}__")))

for _name in {*dir(np.ndarray), *dir(float)} - {*dir(Traced)}:  # a __getattr__ would slow every lookup
    if not _name.startswith("_"):
        setattr(Traced, _name, _missing(_name))
