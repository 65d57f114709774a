"""A second pass over a traced program, which puts its steps in the forms that kernels exist for."""

from __future__ import annotations

from collections.abc import Sequence

from ...program.rewrites import REWRITES
from ...program.rewriting import Rewrites
from ...program.steps import CALL, CHECK, CONSTANT, INPUT, Program, Step
from . import algebra, images, layouts, unpacking

RULES: Rewrites[Step] = Rewrites()
for _rules in (unpacking.RULES, algebra.RULES, images.RULES, layouts.RULES, REWRITES):
    for _target, _some in _rules.by_target.items():
        for _rule in _some:
            RULES.on(_target)(_rule)


def expanded(program: Program, kept: Sequence[Step]) -> tuple[Program, dict[Step, Step]]:
    """A program that computes `kept` and has the same effects, and the step in it for each of those."""
    steps = program.needed_for(kept)
    if not any(step.shape and step.args for step in steps):  # no rule applies to scalars, which may be many
        return program, {step: step for step in kept}
    new, moved = Program(RULES), dict[Step, Step]()
    for step in steps:
        op, args = step.op, tuple([moved[arg] for arg in step.args])
        if op is CONSTANT:
            moved[step] = new.constant(step.value)
        elif op is INPUT or op is CALL or op is CHECK:
            moved[step] = new.unique(op, args, step.form, step.value)
        else:
            moved[step] = new.add(op, args, step.params, step.shape, step.dtype, step.weak)
    return new, {step: moved[step] for step in kept}
