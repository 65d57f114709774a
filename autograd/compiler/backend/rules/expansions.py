"""A second pass over a traced program, which puts its steps in the forms that kernels exist for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ....ops.indexing import getitem
from ....program.rewrites import REWRITES
from ....program.rewriting import Rewrites
from ....program.steps import CALL, CHECK, CONSTANT, INPUT, Program, Step
from ....transforms.loop import SCAN
from . import algebra, composing, convolution, layouts, pooling, unpacking
from .scans import native_loop

RULES: Rewrites[Step] = Rewrites()
for _rules in (
    unpacking.RULES,
    algebra.RULES,
    composing.RULES,
    convolution.RULES,
    pooling.RULES,
    layouts.RULES,
    REWRITES,
):
    for _target, _some in _rules.by_target.items():
        for _rule in _some:
            RULES.on(_target)(_rule)


def expanded(program: Program, kept: Sequence[Step]) -> tuple[Program, dict[Step, Step]]:
    """A program that computes `kept` and has the same effects, and the step in it for each of those."""
    if any(s.args and (s.shape or (s.args[0].shape and s.op is not getitem)) for s in program.steps):
        return _rebuilt(program, kept, {})
    return program, {step: step for step in kept}  # no rule applies to scalars, which may be very many


def _position(field: Step) -> int:
    return (field.args[0].dtype.names or ()).index(field.params["name"])


def _rebuilt(
    program: Program, kept: Sequence[Step], numbers: dict[Step, np.generic]
) -> tuple[Program, dict[Step, Step]]:
    """`numbers` has the inputs that are known to be filled with one number."""
    steps, new, moved = program.needed_for(kept), Program(RULES), dict[Step, Step]()
    fields = defaultdict(list)
    for step in steps:
        if step.args and step.args[0].op is SCAN:
            fields[step.args[0]].append(step)
    for step in steps:
        if step in moved:
            continue
        op, args = step.op, tuple([moved[arg] for arg in step.args])
        if op is CONSTANT:
            moved[step] = new.constant(step.value)
        elif step in numbers:
            moved[step] = new.constant(np.broadcast_to(numbers[step], step.shape)[()])
        elif op is INPUT or op is CALL or op is CHECK:
            moved[step] = new.unique(op, args, step.form, step.value)
        elif op is SCAN:
            results = native_loop(new, step, args, set(map(_position, fields[step])), _rebuilt)
            moved.update({field: results[_position(field)] for field in fields[step]})
        else:
            moved[step] = new.add(op, args, step.params, step.shape, step.dtype, step.weak)
    return new, {step: moved[step] for step in kept}
