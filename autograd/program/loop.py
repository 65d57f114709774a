"""The body of a loop, which is a setting of the one step that stands for all of its rounds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..mode import using
from ..ops import Value
from .nested import Subprogram
from .steps import INPUT, Program, Step
from .traced import Traced
from .tracing import Trace

MAX_INTERPRETED = 10_000  # steps over all rounds; compiling the body takes about as long as these

# From a loop's inputs, its empty stacked outputs and the rounds to take, to the final carries.
Runner = Callable[[Sequence[Value], Sequence[Value], range], Sequence[Value]]
Compiler = Callable[["Body"], Runner]


class Body:
    """One round: from the carries, a row of each x and what it captures, to the next carries and the ys.

    `source` is as it was written, for derivatives and batching. `program`, `inputs` and `outputs` are the
    same for the compiler. Equal bodies compute the same, so two traces of one function agree.
    """

    def __init__(
        self, source: Subprogram, carries: int, xs: int, examples: Sequence[Value], compiler: Compiler | None
    ) -> None:
        self.source, self.carries, self.xs = source, carries, xs
        self._examples, self._compiler = examples, compiler
        places = [[step.index for step in steps] for steps in (source.inputs, source.outputs, source.tracked)]
        self._key = (*source.program.keys(), *places[0], None, *places[1], frozenset(places[2]), carries, xs)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self._key == other._key

    def __repr__(self) -> str:
        return f"<{len(self.source.steps)} steps>"

    def saving_carries(self) -> Body:
        """This body, with the carries that each round starts from among its ys."""
        source, n = self.source, self.carries
        missing = [step for step in source.inputs[:n] if step not in source.outputs[n:]]
        if not missing:
            return self
        longer = source.with_outputs([*source.outputs, *missing])
        return Body(longer, n, self.xs, self._examples, self._compiler)

    @functools.cached_property
    @np.errstate(all="ignore")
    def _lowered(self) -> tuple[Program, list[Step], list[Step]]:
        trace = Trace(self._compiler)
        inputs = [trace.unique(INPUT, (), (step.shape, step.dtype, False)) for step in self.source.inputs]
        values = [np.asarray(x, step.dtype)[()] for x, step in zip(self._examples, inputs)]
        with using(tracer=None):
            outputs = self.source.run([Traced(trace, step, x) for step, x in zip(inputs, values)])
        strong = [x.astype(x.dtype) if type(x) is Traced else np.asarray(x)[()] for x in outputs]
        steps = list(map(trace.step_of, strong))
        trace.close()
        return trace, inputs, steps

    @property
    def program(self) -> Program:
        return self._lowered[0]

    @property
    def inputs(self) -> list[Step]:
        return self._lowered[1]

    @property
    def outputs(self) -> list[Step]:
        return self._lowered[2]

    def run(self, values: Sequence[Value], length: int, reverse: bool) -> list[Value]:
        """All rounds, on plain values: the final carries, and then the stacked ys."""
        ys = [np.empty((length, *step.shape), step.dtype) for step in self.source.outputs[self.carries :]]
        is_long = length * len(self.source.steps) > MAX_INTERPRETED
        runner = self._compiler(self) if self._compiler and is_long else self._interpret
        carries = runner(values, ys, range(length)[:: -1 if reverse else 1])
        return [*[np.asarray(x, step.dtype) for x, step in zip(carries, self.source.inputs)], *ys]

    @np.errstate(all="ignore")  # as compiled code does
    def _interpret(self, values: Sequence[Value], ys: Sequence[Value], rounds: range) -> Sequence[Value]:
        n, m = self.carries, self.carries + self.xs
        carries = [np.asarray(x, step.dtype)[()] for x, step in zip(values[:n], self.source.inputs)]
        for i in rounds:
            out = self.source.run([*carries, *[x[i] for x in values[n:m]], *values[m:]])
            carries = [np.asarray(x)[()] for x in out[:n]]
            for stack, y in zip(ys, out[n:]):
                stack[i] = y
        return carries
