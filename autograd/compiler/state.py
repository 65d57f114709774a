"""State outside a compiled function that it reads or changes: Tensors' values and gradients, and Cells.

What a program changes lives in a buffer that it updates in place. The holder keeps a `Buffer` instead of its
value, and takes a copy when someone looks. So a loop of compiled steps copies nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from ..lazy import Lazy, force
from ..ops import Value
from ..program.steps import INPUT, Form, Step, form_of
from ..program.traced import Traced, concrete, is_data
from ..program.tracing import JitError, Trace
from ..safety.cells import PENDING, ValueCell
from ..safety.state import base_of
from ..tensor import Tensor
from .backend.memory import aligned
from .source import Source, identity

TRACING = threading.RLock()  # held while holders have stand-ins for values
_NEVER = object()


class Buffer(Lazy):
    __slots__ = ("array", "form")

    def __init__(self, form: Form) -> None:
        self.form, self.array = form, aligned(*form[:2])

    def force(self) -> Value:
        shape, _, weak = self.form
        return self.array.copy() if shape else self.array.item() if weak else self.array[()]


def _kind(x: Any) -> Hashable:
    return x.form if type(x) is Buffer else form_of(x) if is_data(x) else identity(x)


class Slot:
    """One field of one holder: first in a trace, and then in the calls of the compiled program."""

    field: ClassVar[str] = "held"
    mutable: ClassVar[bool] = True  # whether users can write into the array that the field holds

    def __init__(self, holder: Any, trace: Trace, reading: bool = True) -> None:
        self.holder, self.reading = holder, reading
        self.first = value = force(self.look(holder))
        self.kind = self.kind_of(holder, value) if reading else None
        self.before: Step | None = None
        self.after: Step | None = None
        self.in_place = False
        self.last: Any = _NEVER  # what the field ends as, if that is no number or array
        self.token: Any = _NEVER  # while the field holds this, the program has the right memory
        self.buffer: Buffer | None = None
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
        value = force(self.look(self.holder))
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
            self.allocate(self.holder)
            if v:
                before.add(f"if {holder} is not {me}.written_for: {me}.allocate({holder})")
            after.add(f"{holder}.{self.field} = {me}.written")
        elif self.last is not _NEVER:
            after.add(f"{holder}.{self.field} = {{}}", self.last)

    def tests(self, holder: str, me: str) -> list[str]:
        return [f"{holder}.{self.field} is not {me}.token"]

    def allocate(self, holder: Any) -> None:
        assert self.after
        self.written_for, self.written = holder, Buffer(self.after.form)
        self.write_to(self.written.array)

    def bind(self, holder: Any) -> bool:
        """Point the program at what the field holds now, unless it was made for another kind of value."""
        with TRACING:
            value = getattr(holder, self.field)
            if type(value) is not Buffer:
                value = force(self.look(holder))
            if self.kind_of(holder, value) != self.kind:
                return False
            if holder is not self.holder:
                self.holder, self.buffer = holder, None
            if self.before and self.in_place and type(value) is not Buffer:
                self.buffer = self.buffer or Buffer(self.before.form)
                self.buffer.array[...] = value
                self.put(holder, value := self.buffer)
            bound, self.token = self.token, value
            if type(value) is Buffer:
                if value is not bound:
                    self.read_from(value.array)
            elif self.before:
                array = np.asarray(value, self.before.dtype, order="C")
                if self.mutable and array is not value and array.ndim:
                    self.token = _NEVER  # a copy would not show later writes
                self.read_from(array)
            return True


class GradientSlot(Slot):
    field = "grad"


class ValueSlot(Slot):
    """A Tensor's value."""

    mutable = False

    def __init__(self, cell: ValueCell, trace: Trace, reading: bool = True) -> None:
        self.requires_grad, self.base = cell.current().requires_grad, base_of(cell)
        self.undo, trail = cell.backup(), cell.trail
        super().__init__(cell, trace)
        # Backward meets leaves by age, which differs from one call to the next. The order of use does not.
        stand_in = cell.held
        if cell.node.op is None or not self.requires_grad:
            cell.restart(self.first)
        cell.held, cell.source, cell.trail = stand_in, None, trail
        self.node: object = _NEVER
        self.source: object = _NEVER
        self.rivals: list[tuple[ValueCell, str | None]] = []  # the cells that the program writes to

    def look(self, cell: ValueCell) -> Value:
        cell.current()
        return cell.held

    def kind_of(self, cell: ValueCell, value: Value) -> Hashable:
        node = cell.node
        return _kind(value), node.requires_grad, node.op is None or not node.requires_grad, id(cell.trail)

    def put(self, cell: ValueCell, value: Value) -> None:
        if type(value) is Buffer:
            cell.defer(value)
        else:
            cell.restart(value)

    def finish(self, trace: Trace) -> None:
        if self.holder.node.requires_grad != self.requires_grad:
            raise JitError(
                "jit cannot leave a Tensor's requires_grad changed: set it outside the function, "
                "and write only t.detach() into a Tensor that outlives the call"
            )
        super().finish(trace)

    def restore(self) -> None:
        self.undo()

    def connect(
        self, places: list[Callable[[Any], None]], before: Source, after: Source, v: str | None
    ) -> None:
        self.undo = lambda: None  # or it would keep the first value alive
        if v and self.rivals:  # a view is passed by value, so it must not be written to, nor its base
            rivals = "".join(f"{name or before.name(cell)}, " for cell, name in self.rivals)
            clash = "is not None" if self.after else f"in ({rivals})"
            before.add(f"if {v}.source is not None and {{}}({v}) {clash}: return MISS", base_of)
        super().connect(places, before, after, v)

    def tests(self, holder: str, me: str) -> list[str]:
        watched = ["source"] if self.after else ["source", "node"]
        return super().tests(holder, me) + [f"{holder}.{name} is not {me}.{name}" for name in watched]

    def bind(self, cell: ValueCell) -> bool:
        fits = super().bind(cell)
        # A view, or a `.data` that someone holds, may change at any time.
        self.node, self.source = cell.node, cell.source if fits and cell.source in (None, PENDING) else _NEVER
        return fits


def forget_stand_ins(tensor: Tensor) -> None:
    """Give plain values to a Tensor that a traced call made and stored."""
    cell = tensor.cell
    cell.held, cell.grad = concrete(cell.held), concrete(cell.grad)
    cell.node.value, cell.node.grad = concrete(cell.node.value), concrete(cell.node.grad)
    if cell.source:
        cell.source.copy = concrete(cell.source.copy)
