"""Which operation of a composed function is at fault: each is checked alone, on the values that it saw."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..graph import Node
from ..inspection import between, pullback, saving_all
from ..ops import OPS, Op
from .arguments import parameter_names
from .problem import Array, Layout, Problem, Pullback, Slot, signed
from .recorded import Recorded, joined
from .report import GradcheckInconclusive
from .search import Search, faults_of
from .verdict import Entry

SUSPECTS = 12  # how many steps get the full check


class Culprit(NamedTuple):
    """An operation that fails a check of its own."""

    name: str
    description: str
    problem: Problem
    entry: Entry


class Step(NamedTuple):
    """One input of one operation in the graph."""

    node: Node
    position: int

    @property
    def op(self) -> Op:
        assert self.node.op is not None
        return self.node.op

    def culprit(self, problem: Problem, entry: Entry) -> Culprit:
        op, k = self.op, self.position
        names = parameter_names(getattr(op, "function", op.forward), len(self.node.inputs))
        result = f", which computes {self.node.name}" if self.node.name else ""
        return Culprit(op.name, f"{op.name}{result}: its rule for input {k} ({names[k]})", problem, entry)

    def problem(self) -> Problem:
        op, params, saved, k = self.op, self.node.params, self.node.saved, self.position
        assert saved is not None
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


def blame(subject: Recorded, entry: Entry) -> tuple[Culprit | None, bool]:
    """The operation at fault for `entry`, if there is one; and whether any operation is at a kink."""
    with saving_all():
        out = joined(subject.results(subject.x)).node
    sources = [source.node for source in subject.sources]
    path = between([sources[subject.inputs.position(entry.i)]], out)
    live = set(path)
    steps = [Step(node, k) for node in reversed(path) for k, x in enumerate(node.inputs) if x in live]
    if len(steps) == 1 and set(out.inputs) <= set(sources):  # the function is this one operation
        return steps[0].culprit(entry.problem, entry), False

    kink = False
    for built_in in (False, True):
        group = [step for step in steps if (OPS.get(step.op.name) is step.op) == built_in]
        for step in sorted(group, key=Step.suspicion, reverse=True)[:SUSPECTS]:
            with suppress(GradcheckInconclusive):
                search = Search(step.problem())
                for fault in faults_of(search):
                    return step.culprit(search.problem, fault), kink
                kink = kink or bool(search.kinks.any())
    return None, kink
