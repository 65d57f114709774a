"""Which operation of a composed function is at fault: each is checked alone, on the values that it saw."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..graph import Node
from ..inspection import between, dense, pullback, saving_all
from ..ops import OPS, Op
from ..ops.results import is_record, pack
from .approximate import Approximate
from .arguments import parameter_names
from .problem import Array, Layout, Problem, Pullback, signed
from .recorded import Recorded, joined
from .report import GradcheckInconclusive
from .search import Search, faults_of
from .subject import Subject, layout_of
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

    def problem(self, tolerance: float = 0.0) -> Problem:
        op, params, saved, k = self.op, self.node.params, self.node.saved, self.position
        assert saved is not None
        given, result = saved[k + 1], op.forward(*saved[1:], **params)
        inputs, outputs = layout_of(_parts(f"input {k}", given)), layout_of(_parts("out", result))

        def values(x: Array) -> list[Array]:
            args = [*saved[1 : k + 1], _refilled(given, inputs.split(x)), *saved[k + 2 :]]
            return [op.forward(*args, **params), *args]

        def linearize(x: Array) -> Pullback:
            seen = values(x)
            return lambda u: flat(inputs, pullback(op, k, _refilled(result, outputs.split(u)), seen, params))

        def flat(layout: Layout, value: Array) -> Array:
            return layout.join(part for _, part in _parts("", dense(value)))

        function = lambda x: flat(outputs, values(x)[0])
        return Problem(inputs, outputs, flat(inputs, given), function, linearize, tolerance=tolerance)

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


def _parts(name: str, value: Array) -> list[tuple[str, Array]]:
    """The value itself, or the floats among the results of an operation that has several."""
    if not is_record(value):
        return [(name, np.asarray(value))]
    fields = [(f"{name}[{k}]", value[field][0]) for k, field in enumerate(value.dtype.names)]
    return [(label, part) for label, part in fields if part.dtype.kind == "f"]


def _refilled(value: Array, parts: list[Array]) -> Array:
    """`value`, with `parts` in place of its own."""
    if not is_record(value):
        return parts[0]
    supply, fields = iter(parts), (value[field][0] for field in value.dtype.names)
    return pack([next(supply) if part.dtype.kind == "f" else part for part in fields])


def blame(subject: Subject, entry: Entry) -> tuple[Culprit | None, bool]:
    """The operation at fault for `entry`, if there is one; and whether any operation is at a kink."""
    if isinstance(subject, Recorded):
        return _among_steps(subject, entry)
    with suppress(Exception):  # a rule may not run on its own, and the fault stands without a name
        for name, alone in subject.custom_rules():
            search = Search(alone.problem(entry.problem.tolerance))
            for fault in faults_of(search):
                slot = alone.inputs.slots[alone.inputs.position(fault.i)]
                return Culprit(name, f"{name}: its rule for {slot.name}", search.problem, fault), False
    return None, False


def _among_steps(subject: Recorded, entry: Entry) -> tuple[Culprit | None, bool]:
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
            with suppress(GradcheckInconclusive, Approximate):
                search = Search(step.problem(entry.problem.tolerance))
                for fault in faults_of(search):
                    return step.culprit(search.problem, fault), kink
                kink = kink or bool(search.kinks.any())
    return None, kink
