"""Decides, call by call, whether to run a compiled program, to trace, or to run the function as it is."""

from __future__ import annotations

import gc
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from types import CellType, FunctionType
from typing import Any, NamedTuple

from ..libraries import LIBRARIES, package_of
from ..mode import MODE
from ..program.traced import Traced, concrete
from ..program.tracing import JitError
from ..tensor import Tensor
from ..tree import leaves
from .arguments import Arguments
from .calling import MISS, Call, Entry, compiled_entry, eager_entry, explain
from .conditions import Guard
from .guards import Guards
from .outside import Watch
from .recording import Recording
from .results import has_graph
from .retention import Retention
from .state import TRACING, forget_stand_ins

MAX_PROGRAMS = 32  # kept for one function; the one that was used longest ago goes
MAX_PENDING = 16  # traces that wait for a second one
FREE_TRACES = 32  # after these, ever more calls run eagerly between one trace and the next
MAX_BACKOFF = 1024  # calls; about what a compilation costs


class PendingTrace(NamedTuple):
    """A trace that waits for a second one to confirm it."""

    signature: Hashable
    guards: Guards
    changed: list[Guard]  # the Python state that the call itself changed
    tensors: list[Hashable]  # what the call could ask of Tensors without using their values
    touched: list[Any]  # the Tensors and Cells that it used, in order, each ending with its kind
    effects: list[Any]
    alive: object  # what the ids in the other fields stand for

    def contradicts(self, other: PendingTrace) -> bool:
        """Whether the two calls parted ways before either met state of another kind than the other did."""
        for mine, theirs in zip(self.touched, other.touched):
            if mine != theirs:
                return bool(mine[:-1] != theirs[:-1])
        return len(self.touched) != len(other.touched) or self.effects != other.effects

    def stale(self) -> list[str]:
        return [guard.label for guard in self.guards.failing() if guard.always]


@contextmanager
def _without_collections() -> Iterator[None]:
    """A large trace makes millions of objects and no cycles, so collecting would only double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Programs:
    """Those of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.pending: list[PendingTrace] = []
        self.returns_graph: dict[Hashable, bool] = {}
        self.retention = Retention()
        self.traces = self.backoff = 0
        self.keep([])
        _ALL.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Programs, (self.function,)

    def keep(self, entries: list[Entry]) -> None:
        self.entries = entries[:MAX_PROGRAMS]
        self.latest: Call = entries[0].call if entries else lambda args, kwargs: MISS

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call that the latest program does not fit."""
        mode = MODE.get()
        if mode.tracer or mode.watcher:
            return self.function(*args, **kwargs)
        for entry in self.entries[1:]:
            if (out := entry.call(args, kwargs)) is not MISS:
                self.keep([entry, *[other for other in self.entries if other is not entry]])
                return out
        if self.backoff > 0:
            self.backoff -= 1
            return self.function(*args, **kwargs)

        arguments = Arguments(args, kwargs)
        # The caller may want this call's graph, as in grad(jit(f)). The result shows whether there is one.
        tracked = [t for t in arguments.tensors if t.requires_grad and mode.recording]
        if tracked and (
            self.returns_graph.get(arguments.signature, True) or not all(t.is_leaf for t in tracked)
        ):
            out = self.function(*args, **kwargs)
            if len(self.returns_graph) >= MAX_PROGRAMS:
                self.returns_graph.clear()
            self.returns_graph[arguments.signature] = any(map(has_graph, leaves(out)))
            return out
        with TRACING, _without_collections():
            guards = Guards(
                self.function, arguments.fixed(), self.pending[-1].guards if self.pending else None
            )
            self._drop_dead_data(guards)
            watch = Watch(self.function, guards)
            try:
                return self._trace(watch, arguments, guards)
            except JitError:
                watch.rewind()
                raise

    def explain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        arguments = Arguments(args, kwargs)
        with TRACING, _without_collections():
            guards = Guards(self.function, arguments.fixed(), None)
            watch = Watch(self.function, guards)
            try:
                recording = Recording(watch, arguments, guards)
            finally:
                watch.rewind()
                _forget_stand_ins(Guards(self.function, arguments.fixed(), guards))
            try:
                return explain(recording)
            finally:
                recording.undo()

    def _drop_dead_data(self, now: Guards) -> None:
        held = [entry.guards for entry in self.entries if entry.guards]
        dead = self.retention.dead(held + [trace.guards for trace in self.pending], now)
        self.keep([entry for entry in self.entries if entry.guards not in dead])
        self.pending = [trace for trace in self.pending if trace.guards not in dead]

    def _trace(self, function: Watch, arguments: Arguments, guards: Guards) -> Any:
        signature, tensors = (arguments.signature, MODE.get().recording), _tensor_facts(arguments, guards)
        similar = [trace for trace in self.pending if trace.signature == signature]
        alike = [
            trace for trace in similar if not trace.changed and trace.tensors == tensors and not trace.stale()
        ]
        changed_before = similar[-1].changed if similar else []
        try:
            recording = Recording(function, arguments, guards)
        except JitError as refusal:
            if graphs := [guard for guard in changed_before if _holds_a_graph(guard)]:
                raise _changes_on_every_call(graphs) from refusal
            raise
        fixed = arguments.fixed()
        alive = fixed, [slot.holder for slot in recording.slots.values()], recording.results.source
        changed = [guard for guard in guards.failing() if not guard.flipped()]
        now = PendingTrace(signature, guards, changed, tensors, recording.found(), recording.did(), alive)

        if changed:
            _forget_stand_ins(Guards(self.function, fixed, guards))
            alike = []
        if changed and changed_before:
            recording.undo()
            raise _changes_on_every_call(changed)
        if any(map(now.contradicts, alike)):
            recording.undo()
            raise JitError(
                "two calls with like arguments did different things, so the function depends on something "
                "that jit cannot follow, such as the state of another library: pass that in as an argument"
            )
        out = recording.result()
        if twin := next((trace for trace in alike if trace.touched == now.touched), None):
            self.pending = [trace for trace in self.pending if trace is not twin and not trace.changed]
            self.keep([self._entry(recording), *self.entries])
        else:
            self._back_off(similar)
            self.pending = [*self.pending, now][-MAX_PENDING:]
        self.traces += 1
        return out

    def _entry(self, recording: Recording) -> Entry:
        steps = recording.trace.steps  # a rough lower bound on what an eager call takes, in microseconds
        eager = 20 + len(steps) + sum([step.size * step.dtype.itemsize for step in steps]) / 5_000
        if recording.guards.cost < eager:
            return compiled_entry(recording)
        warnings.warn(
            "jit runs this function eagerly, which is quicker than checking all the data that it names for "
            "changes: pass the part that it needs as an argument",
            stacklevel=5,
        )
        return eager_entry(recording, self.function)

    def _back_off(self, similar: list[PendingTrace]) -> None:
        doublings = (self.traces - FREE_TRACES) // 2
        self.backoff = 0 if doublings < 0 else min(2 ** min(doublings, 20), MAX_BACKOFF)
        if self.traces == FREE_TRACES + 8:
            causes = similar[-1].stale() if similar else []
            cause = causes[0] if causes else "a shape, an integer, another fixed argument or named data"
            warnings.warn(
                f"jit mostly runs this function eagerly, because {cause} keeps changing: "
                "pass what changes as a float or a NumPy value, and keep shapes fixed",
                stacklevel=5,
            )


def _tensor_facts(arguments: Arguments, guards: Guards) -> list[Hashable]:
    """Which of the passed and the named Tensors are one and the same, are frozen, and have which names."""
    first: dict[int, int] = {}
    tensors = [*guards.tensors, *[x for x in leaves(arguments.tree) if isinstance(x, Tensor)]]
    return [
        (first.setdefault(id(t), i), t.shape, t.dtype, t.requires_grad, guards.reads_names and t.name)
        for i, t in enumerate(tensors)
    ]


def _holds_a_graph(guard: Guard) -> bool:
    now = getattr(guard.objects[0], guard.objects[1], None) if guard.attribute else None
    return isinstance(now, Tensor) and not now.is_leaf


def _changes_on_every_call(changed: list[Guard]) -> JitError:
    guard = next((guard for guard in changed if guard.attribute), changed[0])
    advice = "A number or an array that is to change can be kept in a Tensor, whose .data may be set"
    for cls in type(guard.objects[0]).__mro__ if guard.attribute else ():
        if library := LIBRARIES.get(package_of(cls.__module__)):
            advice = library.state_advice.format(name=guard.objects[1]) or advice
    return JitError(
        f"the function changes {guard.label} on every call, and compiled code would not. {advice}. "
        "Or do that outside it: pass counts and random numbers in, and return what is to be kept"
    )


def _forget_stand_ins(guards: Guards) -> None:
    """Give plain values to what a traced call made and stored, such as new parameters or a first mean."""
    for x in guards.reached.values():
        if isinstance(x, Tensor):
            forget_stand_ins(x)
            continue
        places: list[Any] = [x, getattr(x, "__dict__", None)]
        if type(x) is FunctionType:
            places += [x.__globals__, *(x.__closure__ or ())]
        for place in places:
            if type(place) is CellType:
                with suppress(ValueError):  # it is empty
                    place.cell_contents = concrete(place.cell_contents)
            elif type(place) in (dict, list):
                for key, item in list(place.items() if type(place) is dict else enumerate(place)):
                    if type(item) is Traced:
                        place[key] = item.plain()


# Only the thread that forks goes on in the child, so what other threads hold would never be released.

MAX_FORK_WAIT = 5  # seconds, for a trace to end; it may itself be waiting for the child
_ALL: weakref.WeakSet[Programs] = weakref.WeakSet()


def _after_fork(child: bool) -> None:
    with suppress(RuntimeError):  # the wait ran out
        TRACING.release()
    if child:
        if TRACING.acquire(blocking=False):
            TRACING.release()
        else:
            TRACING._at_fork_reinit()  # type: ignore[attr-defined]
        for programs in _ALL:
            programs.keep([entry for entry in programs.entries if not entry.running()])


if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: TRACING.acquire(timeout=MAX_FORK_WAIT),
        after_in_parent=lambda: _after_fork(child=False),
        after_in_child=lambda: _after_fork(child=True),
    )
