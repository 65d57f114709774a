"""State outside a compiled function that it reads or changes: Tensors' values and gradients, and Cells.

What a program changes lives in a buffer that it updates in place. The holder keeps a `Lent` instead of its
value, and takes a copy when someone looks. So a loop of compiled steps copies nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from ..ops import Value
from ..program.steps import INPUT, Form, Step, form_of
from ..program.tracing import JitError, Trace, Traced, concrete, is_data
from ..values import Later, settled
from .backend.memory import aligned
from .source import Source, identity

TRACING = threading.RLock()  # held while holders have stand-ins for values
_NEVER = object()


class Lent(Later):
    __slots__ = ("buffer", "form")

    def __init__(self, form: Form) -> None:
        shape, dtype, weak = self.form = form
        buffer = self.buffer = aligned(shape, dtype)
        self.get = buffer.copy if shape else buffer.item if weak else lambda: buffer[()]


def _kind(x: Any) -> Hashable:
    return x.form if type(x) is Lent else form_of(x) if is_data(x) else identity(x)


def forget_stand_ins(tensor: Any) -> None:
    """Give plain values to a Tensor that a traced call made and stored."""
    tensor._value, tensor._grad, tensor._shown = map(concrete, (tensor._value, tensor._grad, tensor._shown))
    tensor._last.value, tensor._last.grad = concrete(tensor._last.value), concrete(tensor._last.grad)


class Slot:
    """One field of one holder: first in a trace, and then in the calls of the compiled program."""

    field: ClassVar[str] = "_value"
    mutable: ClassVar[bool] = True  # whether users can write into the array that the field holds

    def __init__(self, holder: Any, trace: Trace, reading: bool = True) -> None:
        self.holder, self.reading = holder, reading
        self.first = value = settled(self.look(holder))
        self.kind = self.kind_of(holder, value) if reading else None
        self.before: Step | None = None
        self.after: Step | None = None
        self.in_place = False
        self.last: Any = _NEVER  # what the field ends as, if that is no number or array
        self.token: Any = _NEVER  # while the field holds this, the program has the right memory
        self.lent: Lent | None = None
        if reading and is_data(value):
            self.before = trace.unique(INPUT, (), form_of(value), "state")
            setattr(holder, self.field, Traced(trace, self.before, value))

    def look(self, holder: Any) -> Value:
        return getattr(holder, self.field)

    def kind_of(self, holder: Any, value: Value) -> Hashable:
        return _kind(value)

    def put(self, holder: Any, value: Value) -> None:
        setattr(holder, self.field, value)

    # The end of a trace

    def finish(self, trace: Trace) -> None:
        """Note what the call did to the field, and leave a plain value there."""
        value = settled(self.look(self.holder))
        if type(value) is Traced and value.step is self.before:
            return self.restore()
        if type(value) is Traced or is_data(value):
            self.after = trace.step_of(value)
            self.in_place = self.before is not None and self.before.form == self.after.form
        elif not self.reading or value is not self.first:
            self.last = value
        self.put(self.holder, value.plain() if type(value) is Traced else value)

    def restore(self) -> None:
        setattr(self.holder, self.field, self.first)

    def outcome(self) -> Hashable:
        return self.after and self.after.index, identity(self.last)

    # Compiled calls

    def pieces(self) -> list[tuple[Step | None, Step | None]]:
        """What the program keeps for this slot: (the step that reads it, the step that it ends as)."""
        return [(self.before, self.after)] if self.in_place else [(self.before, None), (None, self.after)]

    def connect(
        self, places: list[Callable[[Any], None]], before: Source, after: Source, v: str | None
    ) -> None:
        """Write the code round a call. `places` give the program memory; `v` names a passed holder."""
        self.read_from, self.write_to = places[0], places[-1]
        self.first = None if self.before else self.first
        # Only their forms matter from now on, and through their inputs they would keep the whole trace alive.
        self.before, self.after = (
            step and Step(INPUT, (), {}, *step.form) for step in (self.before, self.after)
        )
        holder, me = v or before.name(self.holder), before.name(self)
        moved = f"{holder} is not {me}.holder"
        if self.reading:
            stale = " or ".join([moved] * bool(v) + self.tests(holder, me))
            before.add(f"if ({stale}) and not {me}.bind({holder}): return MISS")
        if self.after and not self.in_place:
            self.lend(self.holder)
            if v:
                before.add(f"if {holder} is not {me}.written_for: {me}.lend({holder})")
            after.add(f"{holder}.{self.field} = {me}.written")
        elif self.last is not _NEVER:
            after.add(f"{holder}.{self.field} = {{}}", self.last)

    def tests(self, holder: str, me: str) -> list[str]:
        return [f"{holder}.{self.field} is not {me}.token"]

    def lend(self, holder: Any) -> None:
        assert self.after
        self.written_for, self.written = holder, Lent(self.after.form)
        self.write_to(self.written.buffer)

    def bind(self, holder: Any) -> bool:
        """Point the program at what the field holds now, unless it was made for another kind of value."""
        with TRACING:
            value = getattr(holder, self.field)
            if type(value) is not Lent:
                value = settled(self.look(holder))
            if self.kind_of(holder, value) != self.kind:
                return False
            if holder is not self.holder:
                self.holder, self.lent = holder, None
            if self.before and self.in_place and type(value) is not Lent:
                self.lent = self.lent or Lent(self.before.form)
                self.lent.buffer[...] = value
                self.put(holder, value := self.lent)
            bound, self.token = self.token, value
            if type(value) is Lent:
                if value is not bound:
                    self.read_from(value.buffer)
            elif self.before:
                array = np.asarray(value, self.before.dtype, order="C")
                if self.mutable and array is not value and array.ndim:
                    self.token = _NEVER  # a copy would not show later writes
                self.read_from(array)
            return True


class GradientSlot(Slot):
    field = "_grad"


class ValueSlot(Slot):
    mutable = False

    def __init__(self, holder: Any, trace: Trace, reading: bool = True) -> None:
        self.look(holder)
        self.fields = holder._node, holder._last, holder._shown, holder._logits
        super().__init__(holder, trace)
        holder._node, holder._shown = holder._last, None
        self.node: Any = _NEVER
        # Backward meets leaves by age, which differs from one call to the next. The order of use does not.
        self.age, holder._last.order = holder._last.order, -len(trace.steps)

    def look(self, holder: Any) -> Value:
        holder._current()
        return holder._value

    def kind_of(self, holder: Any, value: Value) -> Hashable:
        return _kind(value), holder.requires_grad, holder.is_leaf, id(holder._logits)

    def put(self, holder: Any, value: Value) -> None:
        if type(value) is Lent:
            holder._value, holder._node, holder._shown = value, None, None
        else:
            holder._assign(value)

    def finish(self, trace: Trace) -> None:
        if self.holder.requires_grad != self.fields[1].requires_grad:
            raise JitError("jit cannot leave a Tensor's requires_grad changed: set it outside the function")
        super().finish(trace)
        self.forget_stand_ins()

    def restore(self) -> None:
        super().restore()
        self.holder._node, self.holder._last, self.holder._shown, self.holder._logits = self.fields
        self.forget_stand_ins()

    def forget_stand_ins(self) -> None:
        self.fields[1].grad, self.fields[1].order = concrete(self.fields[1].grad), self.age

    def tests(self, holder: str, me: str) -> list[str]:
        return super().tests(holder, me) + [f"{holder}._node is not {me}.node"] * (not self.after)

    def bind(self, holder: Any) -> bool:
        fits = super().bind(holder)
        # While its `.data` is held by someone, that may be written to at any time.
        self.node = holder._node if fits and holder._shown is None else _NEVER
        return fits
