"""Runs a long loop while it is being traced: one round as native code, called from Python."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence

from ..ops import Value
from ..program.loop import Body, Runner
from .backend.executable import Executable, State
from .backend.memory import aligned

_COMPILED: weakref.WeakKeyDictionary[Body, Runner] = weakref.WeakKeyDictionary()  # for the second trace


def compile_loop(body: Body) -> Runner:
    if (runner := _COMPILED.get(body)) is None:
        runner = _COMPILED[body] = _runner(body)
    return runner


def _runner(body: Body) -> Runner:
    n, m, count = body.carries, body.carries + body.xs, len(body.inputs)
    state: list[State] = [*zip(body.inputs[:n], body.outputs)]
    state += [(step, None) for step in body.inputs[n:]]
    state += [(None, step) for step in body.outputs[n:]]
    executable = Executable(body.program, [], state, [])
    buffers = [aligned(step.shape, step.dtype) for step in (*body.inputs, *body.outputs[n:])]
    for i, buffer in enumerate(buffers):
        executable.bind(i, buffer)
    lock = threading.Lock()

    def run(values: Sequence[Value], ys: Sequence[Value], rounds: range) -> list[Value]:
        reading, writing = list(zip(buffers[n:m], values[n:m])), list(zip(ys, buffers[count:]))
        with lock:
            for i in (*range(n), *range(m, count)):
                buffers[i][...] = values[i]
            for i in rounds:
                for row, x in reading:
                    row[...] = x[i]
                if status := executable.run():
                    executable.fail(status)
                for stack, y in writing:
                    stack[i] = y
            return [buffer.copy() for buffer in buffers[:n]]

    return run
