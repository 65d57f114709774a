"""A program that is traced once, on one example or one round, and is then run again on other values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

from ..ops import Params, Value
from ..ops.arithmetic import constant
from ..safety.hosts import Host
from ..safety.state import peek
from .rewriting import Rewrites
from .steps import CALL, CONSTANT, INPUT, Program, Step
from .traced import Traced, weakened
from .tracing import Trace

AS_WRITTEN: Rewrites[Step] = Rewrites()  # none, so that each step keeps its derivative rules


class InnerTrace(Trace):
    """A trace that may lie inside others. Their stand-ins become further inputs when it meets them."""

    expands = False

    def __init__(self, outer: Trace | None, calls_hosts: bool) -> None:
        super().__init__(outer.compile_loop if outer else None)
        self.rewrites, self.calls_hosts = AS_WRITTEN, calls_hosts
        self.captured: dict[Step, Value] = {}  # by the input that stands for each
        self._inputs_for: dict[Step, Step] = {}
        # How many steps each outer trace had when this one began.
        self.marks: dict[Trace, int] = {}
        for trace in (outer, *getattr(outer, "marks", ())) if outer else ():
            self.marks[trace] = len(trace.steps)

    def _append(self, key: Hashable, step: Step) -> Step:
        return Program._append(self, key, step)  # noqa: SLF001  # no limit: it is no larger than a graph

    def step_of(self, value: Value) -> Step:
        if type(value) is not Traced or value.program is self or not value.program.open:
            return super().step_of(value)
        if value.step not in self._inputs_for:
            step = self._inputs_for[value.step] = self.unique(INPUT, (), value.step.form)
            self.captured[step] = Traced(value.program, value.step, value.value)  # which no write reaches
        return self._inputs_for[value.step]

    def call(self, function: Callable[..., Value], args: Sequence[Value], params: Params) -> Traced:
        if not self.calls_hosts:
            raise self.refuse("it calls a primitive, or draws random numbers")
        return super().call(function, args, params)

    def note_late_use(self) -> None:
        raise RuntimeError(
            "this value was kept from inside vmap or scan, where it stood for every example or round: "
            "return it from the function instead"
        )

    def note_write(self, target: Traced) -> None:
        if target.step.index < self.marks.get(target.program, 0):
            raise self.refuse("it writes into an array from outside")


def carry_out(step: Step, args: Sequence[Value]) -> Value:
    """The step, on arrays, Tensors or stand-ins."""
    if step.op is CONSTANT:
        return step.value
    if step.op is constant:
        return peek(args[0])
    params: Params = step.params
    value = Host(functools.partial(step.value))(*args) if step.op is CALL else step.op.record(*args, **params)
    return weakened(value) if step.weak else value


class Subprogram:
    """What leads from `inputs` to `outputs`. Gradients flow through the steps in `tracked`, and no others."""

    def __init__(
        self, program: Program, inputs: Sequence[Step], outputs: Sequence[Step], tracked: set[Step]
    ) -> None:
        self.program, self.inputs, self.outputs, self.tracked = program, inputs, outputs, tracked
        self.steps = [step for step in program.needed_for(outputs) if step.op is not INPUT]
        last_use = {arg: step for step in self.steps for arg in step.args}
        self._ending: dict[Step, list[Step]] = {
            step: [] for step in self.steps
        }  # what each is the last to read
        for arg in last_use.keys() - set(outputs):
            self._ending[last_use[arg]].append(arg)

    def with_outputs(self, outputs: Sequence[Step]) -> Subprogram:
        return Subprogram(self.program, self.inputs, outputs, self.tracked)

    def run(
        self, values: Sequence[Value], apply: Callable[[Step, list[Value]], Value] = carry_out
    ) -> list[Value]:
        known = {step: weakened(x) if step.weak else x for step, x in zip(self.inputs, values, strict=True)}
        for step in self.steps:
            known[step] = apply(step, [known[arg] for arg in step.args])
            for arg in self._ending[step]:
                del known[arg]
        return [known[step] for step in self.outputs]

    def depending_on(self, sources: Iterable[Step]) -> set[Step]:
        found = set(sources)
        found.update(step for step in self.steps if not found.isdisjoint(step.args))  # it grows as it goes
        return found

    def receiving_gradients_from(self, results: Iterable[Step]) -> set[Step]:
        found = self.tracked.intersection(results)
        for step in reversed(self.steps):
            if step in found:
                found.update(self.tracked.intersection(step.args))
        return found

    def peak_bytes(self) -> int:
        """The most that the values which depend on the first input take at one time."""
        sizes = {step: step.size * step.dtype.itemsize for step in self.depending_on(self.inputs[:1])}
        now = peak = sizes.pop(self.inputs[0])
        for step in self.steps:
            now += sizes.get(step, 0)
            peak = max(peak, now)
            now -= sum([sizes.get(arg, 0) for arg in self._ending[step]])
        return peak
