"""A program that is being written down, while a function runs on stand-ins."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import TYPE_CHECKING, Any, ClassVar

from ..graph import tick
from ..mode import using
from ..ops import Operand, Params, Value
from ..ops.results import is_record
from ..values import as_value
from .rewrites import REWRITES
from .steps import CALL, CHECK, PYTHON_NUMBERS, Program, Step, form_of
from .traced import Traced, concrete, is_data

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
