"""One call of a function, run on stand-ins: it has its usual effects, and leaves a program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..graph import tick
from ..mode import MODE, using
from ..ops import Params, Value
from ..program.steps import INPUT, Step, form_of
from ..program.traced import Traced, concrete
from ..program.tracing import JitError, Trace
from ..safety.cells import Cell, ValueCell
from ..safety.hosts import Host
from ..safety.state import base_of
from ..tensor import Tensor
from .arguments import Arguments, in_columns, outline
from .guards import Guards
from .results import Results
from .rounds import compile_loop
from .state import GradientSlot, Slot, ValueSlot


class Recording:
    """The engine tells it of each piece of state that the function touches: see `Mode.tracer`."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, guards: Guards) -> None:
        self.trace, self.guards, self.mode, self.start = Trace(compile_loop), guards, MODE.get(), tick()
        self.inputs: list[Step] = []
        self.slots: dict[tuple[type[Slot], int], Slot] = {}
        self.new_cells: list[Cell] = []
        self.check, self.refuse = self.trace.check, self.trace.refuse
        # A Tensor that is both passed and named inside cannot be swapped for another.
        self.passed = {f"t{i}": t for i, t in enumerate(arguments.tensors) if id(t) not in guards.reached}
        self.free = {id(t.cell): f"{name}.cell" for name, t in self.passed.items()}
        self._variables = {id(t): name for name, t in self.passed.items()}
        self.matcher, self.input_code = arguments.matcher(self._variables)
        try:
            self._run(function, arguments)
        except JitError:
            self.undo()
            raise
        finally:
            self.trace.close()
            for cell in self.new_cells:
                cell.held = concrete(cell.held)
            self.new_cells.clear()

    def _run(self, function: Callable[..., Any], arguments: Arguments) -> None:
        args, kwargs = passed = arguments.with_inputs(self._stand_in)
        before = outline(passed, id)
        for tensor in arguments.tensors:
            self.touch_value(tensor.cell)
        try:
            with using(tracer=self):
                out = function(*args, **kwargs)
            if self.trace.failure:
                raise JitError(
                    f"the function caught {self.trace.failure}, which depends on values that change, and jit "
                    "would freeze that branch: catch it outside, or inside a @primitive"
                )
            if outline(passed, id) != before:
                raise JitError(
                    "jit cannot change a list, dict or dataclass that is an argument: return the new values"
                )
            values = [slot for slot in self.slots.values() if type(slot) is ValueSlot]
            outside: dict[int, str | None] = dict.fromkeys(
                [*self.guards.reached, *[id(slot.holder) for slot in values]]
            )
            outside.update(self._variables)
            sources: list[ValueCell] = []
            self.results = Results(out, self.trace, outside, sources)
        finally:
            if self.trace.refusal:  # the function may have caught it, or NumPy put another in its place
                raise self.trace.refusal
            for slot in self.slots.values():
                slot.finish(self.trace)
        sources += [slot.holder for slot in values if slot.requires_grad and not slot.after]
        written = [slot.holder for slot in values if slot.after]
        for slot in values:
            slot.rivals = [(cell, self.free.get(id(cell))) for cell in written]
            if slot.base and (slot.after or slot.base in written):
                raise JitError(
                    "jit cannot write to an argument that is a view, or to its base: pass a .copy()"
                )
            slot.base = None
        for x in self.guards.reached.values():
            if isinstance(x, Tensor) and (ValueSlot, id(x.cell)) not in self.slots:
                self.guards.watch_kind(x)

    def _stand_in(self, x: Any) -> Any:
        if in_columns(x):
            return self._stand_in(x.T).T
        self.inputs.append(self.trace.unique(INPUT, (), form_of(x)))
        return Traced(self.trace, self.inputs[-1], x.copy() if type(x) is np.ndarray else x, locked=True)

    def undo(self) -> None:
        for slot in self.slots.values():
            slot.restore()

    def result(self) -> Any:
        """What the call returns, built as a compiled call would build it."""
        values = self.passed | {f"r{i}": value for i, value in enumerate(self.results.values)}
        self.results.values = []
        return self.results.source.function(", ".join(values))(*values.values())

    def found(self) -> list[Hashable]:
        """The state that the call started from."""
        return [(cls, self.free.get(i, i), slot.kind) for (cls, i), slot in self.slots.items()]

    def did(self) -> list[Any]:
        outcomes = [slot.outcome() for slot in self.slots.values()]
        flips = [(id(holder), name) for holder, name, _ in self.guards.flipped()]
        return [self.trace.keys(), self.results.key, outcomes, flips]

    # What the engine calls

    def touch_value(self, cell: ValueCell) -> None:
        node = cell.node
        if node.order > self.start or (ValueSlot, id(cell)) in self.slots:
            return
        if type(cell.held) is Traced and cell.held.program is self.trace:  # a second handle on a node
            return
        if base_of(cell) and id(cell) not in self.free:
            return  # a view is made again from its base
        if node.requires_grad and node.op is not None and self.mode.recording:
            raise self.trace.refuse(
                f"{node.name or 'a Tensor'} was computed outside the function and requires a gradient, "
                "which jit cannot pass back: compute it inside, or use its .detach()"
            )
        self._adopt(ValueSlot, cell)

    def touch_grad(self, cell: ValueCell, reading: bool) -> None:
        outside = cell.node.order < self.start or (ValueSlot, id(cell)) in self.slots
        if outside and (GradientSlot, id(cell)) not in self.slots:
            self._adopt(GradientSlot, cell, reading)

    def touch_cell(self, cell: Cell) -> None:
        if (Slot, id(cell)) not in self.slots and cell not in self.new_cells:
            self._adopt(Slot, cell)

    def _adopt(self, cls: type[Slot], holder: Any, reading: bool = True) -> None:
        with using(tracer=None):
            self.slots[cls, id(holder)] = cls(holder, self.trace, reading)

    def call(self, host: Host, args: Sequence[Value], params: Params) -> Value:
        # One that this call made would be made anew by the next, so its state must not move on.
        fresh = host.made > self.start and not isinstance(host.function, partial)
        watched = Guards(host.function, [], None) if fresh else None
        out = self.trace.call(host.function, args, params)
        if watched and watched.broken():
            raise self.trace.refuse(
                "jit cannot start a random layer anew on each call: make the layer outside"
            )
        return out
