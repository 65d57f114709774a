"""Which operation of a composed function is at fault: each is checked alone, on the values that it saw."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backward import between
from ..graph import Node
from ..ops import OPS
from ..rules import pullback
from .arguments import parameter_names
from .problem import Array, Layout, Problem, Pullback, Slot, signed
from .recorded import Recorded, joined

SUSPECTS = 12  # how many steps get the full check


class Step(NamedTuple):
    """One input of one operation in the graph."""

    node: Node
    position: int

    def describe(self) -> str:
        op = self.node.op
        assert op is not None
        names = parameter_names(getattr(op, "function", op.forward), len(self.node.inputs))
        result = f", which computes {self.node.name}" if self.node.name else ""
        return f"{op.name}{result}: its rule for input {self.position} ({names[self.position]})"

    def problem(self) -> Problem:
        op, params, saved, k = self.node.op, self.node.params, self.node.saved, self.position
        assert op is not None and saved is not None
        inputs = Layout([Slot(f"input {k}", np.shape(saved[k + 1]), np.result_type(saved[k + 1]))])
        outputs = Layout([Slot("out", self.node.shape, self.node.dtype)])

        def values(x: Array) -> list[Array]:
            args = [*saved[1 : k + 1], *inputs.split(x), *saved[k + 2 :]]
            return [op.forward(*args, **params), *args]

        def linearize(x: Array) -> Pullback:
            seen = values(x)
            return lambda u: inputs.join([pullback(op, k, outputs.split(u)[0], seen, params)])

        x = inputs.join([saved[k + 1]])
        return Problem(inputs, outputs, x, lambda x: outputs.join(values(x)[:1]), linearize)

    def suspicion(self) -> float:
        """A rough look: how far the rule is from a difference quotient on either side."""
        try:
            problem = self.problem()
        except Exception:  # such as a branch that is not taken, and is not finite
            return 0.0
        x = problem.x
        v = 2.0**-26 * signed(np.random.default_rng(0), x.size) * np.where(x == 0, 1, x)
        quotients = [sign * problem.upstream @ problem.change(x + sign * v) for sign in (-1, 1)]
        claimed, size = problem.gradient @ v, np.linalg.norm(problem.gradient * v)
        if not np.isfinite(claimed):
            return 1.0
        return float(np.nan_to_num([abs(q - claimed) / (abs(q) + size) for q in quotients]).max())


def suspects(subject: Recorded, slot: int) -> Iterator[Step]:
    """The steps between an input and the result, likeliest first: users' own, then those that look off."""
    out = joined(subject.results(subject.x))
    path = between([subject.sources[slot]._current()], out._current())
    live = set(path)
    steps = [Step(node, k) for node in reversed(path) for k, x in enumerate(node.inputs) if x in live]

    def rank(step: Step) -> tuple[bool, float]:
        op = step.node.op
        return op is not None and OPS.get(op.name) is not op, step.suspicion()

    ranked = sorted(((rank(step), step) for step in steps), key=lambda pair: pair[0], reverse=True)
    for built_in in (False, True):
        yield from [step for (own, _), step in ranked if own != built_in][:SUSPECTS]
