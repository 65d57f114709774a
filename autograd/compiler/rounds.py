"""Runs a long loop as native code while it is being traced, which one thread does at a time."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import numpy as np

from ..ops import Value
from ..ops.results import field
from ..program.loop import Body, Runner
from ..program.rewrites import REWRITES
from ..program.steps import INPUT, Program
from ..transforms.loop import SCAN
from .backend.executable import Executable

# For the second trace. The final program finds most of its kernels here too.
_COMPILED: weakref.WeakKeyDictionary[Body, dict[range, Executable]] = weakref.WeakKeyDictionary()


def compile_loop(body: Body) -> Runner:
    def run(values: Sequence[Value], ys: Sequence[Value], rounds: range) -> list[Value]:
        arrays = [np.asarray(x, step.dtype, order="C") for x, step in zip(values, body.inputs)]
        results = [*[np.empty_like(x) for x in arrays[: body.carries]], *ys]
        known = _COMPILED.setdefault(body, {})
        if rounds not in known:
            known[rounds] = _compiled(body, arrays, results, rounds)
        executable = known[rounds]
        for i, array in enumerate([*arrays, *results]):
            executable.bind(i, array)
        if status := executable.run():
            executable.fail(status)
        for i in range(len(arrays) + len(results)):
            executable.bind(i, np.empty(0))  # so that it does not keep them alive
        return results[: body.carries]

    return run


def _compiled(body: Body, arrays: Sequence[Value], results: Sequence[Value], rounds: range) -> Executable:
    program, record = (
        Program(REWRITES),
        np.dtype([(f"f{i}", x.dtype, x.shape) for i, x in enumerate(results)]),
    )
    inputs = tuple(program.unique(INPUT, (), (x.shape, x.dtype, False)) for x in arrays)
    loop = program.add(
        SCAN, inputs, {"body": body, "length": len(rounds), "reverse": rounds.step < 0}, (1,), record
    )
    fields = [program.add(field, (loop,), {"name": f"f{i}"}, x.shape, x.dtype) for i, x in enumerate(results)]
    return Executable(program, [], [*[(x, None) for x in inputs], *[(None, x) for x in fields]], [])
