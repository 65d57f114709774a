"""Compiles a recording, and writes the Python function through which it is called."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..mode import MODE, USUAL
from ..program.steps import CALL
from ..program.tracing import JitError
from .backend.executable import Executable
from .guards import Guards
from .recording import Recording
from .source import Source

Call = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class MISS:
    """Returned for a call that does not fit. Being a class, it is itself again after pickling."""


class Entry(NamedTuple):
    call: Call  # of `(args, kwargs)`; it returns MISS, and changes nothing, if the program does not fit
    guards: Guards | None = None
    running: Callable[[], bool] = lambda: False


class _OneCallAtATime:
    """A lock that refuses the thread that holds it, which would otherwise wait for ever."""

    def __init__(self) -> None:
        self.lock, self.held = threading.RLock(), False

    def acquire(self) -> None:
        self.lock.acquire()
        if self.held:
            self.lock.release()
            raise JitError("a primitive cannot call the compiled function that runs it: call the plain one")
        self.held = True

    def release(self) -> None:
        self.held = False
        self.lock.release()

    def locked(self) -> bool:
        if self.held or not self.lock.acquire(blocking=False):
            return True
        self.lock.release()
        return False


def explain(recording: Recording) -> str:
    pieces = [piece for slot in recording.slots.values() for piece in slot.pieces()]
    results = recording.results.steps
    return Executable(recording.trace, recording.inputs, pieces, results, explained=True).explanation


def compiled_entry(recording: Recording) -> Entry:
    slots, results, free = list(recording.slots.values()), recording.results, recording.free
    pieces = [piece for slot in slots for piece in slot.pieces()]
    program = Executable(recording.trace, recording.inputs, pieces, results.steps)
    numbers, places = iter(program.numbers), (partial(program.bind, i) for i in range(len(pieces)))

    before, after, arrays = Source("b"), Source("c"), []
    if free:
        others = frozenset(slot.holder for slot in slots if id(slot.holder) not in free)
        before.add(f"if len({{{{{', '.join(free.values())}}}}} - {{}}) != {len(free)}: return MISS", others)
    for variable, tensor in recording.passed.items() if recording.guards.reads_names else ():
        before.add(f"if {variable}.name != {{}}: return MISS", tensor.name)
    for slot in slots:
        slot.connect([next(places) for _ in slot.pieces()], before, after, free.get(id(slot.holder)))
    for step, code in zip(recording.inputs, recording.input_code):
        if step.shape:
            arrays.append(code)
        else:
            before.add(f"{{}}[0] = {code}", next(numbers))
    for i, step in enumerate(results.steps):
        if step.shape:
            before.add(f"r{i} = {{}}({step.shape}, {{}})", np.empty, step.dtype)
            arrays.append(f"r{i}")
        else:
            after.add(f"r{i} = {{}}" + (".item()" if step.weak else "[0]"), next(numbers))
    for holder, name, was in recording.guards.flipped():
        after.add(f"{{}}.__dict__[{{}}] = {not was}", holder, name)
    passed = ", ".join(arrays)
    before.add(f"if status := {{}}({passed}): {{}}(status, {passed})", program.run, program.fail)

    calls_back = any(step.op is CALL for step in recording.trace.effects)
    lock = _OneCallAtATime() if calls_back else threading.Lock()  # a program has one set of buffers
    entry = _for_like_calls(recording)
    entry.include(recording.guards.source())
    entry.add("{}()", lock.acquire)  # `with` would take a tenth of a short call
    entry.add("try:")
    entry.include(before, " ")
    entry.include(after, " ")
    entry.add("finally: {}()", lock.release)
    entry.include(results.source)
    return Entry(entry.function("args, kwargs"), recording.guards, lock.locked)


def eager_entry(recording: Recording, function: Callable[..., Any]) -> Entry:
    entry = _for_like_calls(recording)
    entry.add("return {}(*args, **kwargs)", function)
    return Entry(entry.function("args, kwargs"))


def _for_like_calls(recording: Recording) -> Source:
    entry = Source("e")
    entry.objects["MISS"] = MISS
    entry.include(recording.matcher)
    unlike = f"mode.tracer or mode.watcher or {'not ' * recording.mode.recording}mode.recording"
    if recording.mode.recording:  # nearly always the usual mode, which one comparison shows
        entry.add(f"if (mode := {{}}()) is not {{}} and ({unlike}): return MISS", MODE.get, USUAL)
    else:
        entry.add("mode = {}()", MODE.get)
        entry.add(f"if {unlike}: return MISS")
    return entry
