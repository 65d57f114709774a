"""Decides, call by call, whether to run a compiled program, to trace, or to run the function as it is."""

from __future__ import annotations

import functools
import gc
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from types import CellType, FunctionType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ..mode import MODE
from ..program.tracing import JitError, Traced, concrete
from ..tensor import Tensor
from ..tree import leaves
from .arguments import Arguments
from .calling import MISS, Entry, compiled_entry, eager_entry
from .guards import Guards
from .recording import Recording
from .results import has_graph
from .state import TRACING, forget_stand_ins

P = ParamSpec("P")
R = TypeVar("R")

PROGRAMS = 32  # kept for one function; the one that was used longest ago goes
FREE_TRACES = 32  # after these, ever more calls run eagerly between one trace and the next
LONGEST_REST = 1024  # calls; about what a compilation costs


class _Sighting(NamedTuple):
    """A trace that waits for a second one to confirm it."""

    signature: Hashable
    guards: Guards
    changed: list[str]  # the Python state that the call itself changed
    found: list[Hashable]
    did: list[Any]
    alive: Any  # what the ids in the other fields stand for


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


class _Versions:
    """The programs of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.entries: list[Entry] = []
        self.latest: Entry = lambda args, kwargs: MISS
        self.sightings: list[_Sighting] = []
        self.returns_graph: dict[Hashable, bool] = {}
        self.traces = self.rest = 0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call that the latest program does not fit."""
        mode = MODE.get()
        if mode.tracer or mode.watcher:
            return self.function(*args, **kwargs)
        for entry in self.entries[1:]:
            if (out := entry(args, kwargs)) is not MISS:
                self._keep(entry)
                return out
        if self.rest > 0:
            self.rest -= 1
            return self.function(*args, **kwargs)

        arguments = Arguments(args, kwargs)
        # The caller may want this call's graph, as in grad(jit(f)). The result shows whether there is one.
        tracked = [t for t in arguments.tensors if t.requires_grad and mode.recording]
        if tracked and (
            self.returns_graph.get(arguments.signature, True) or not all(t.is_leaf for t in tracked)
        ):
            out = self.function(*args, **kwargs)
            if len(self.returns_graph) >= PROGRAMS:
                self.returns_graph.clear()
            self.returns_graph[arguments.signature] = any(map(has_graph, leaves(out)))
            return out
        with TRACING, _without_collections():
            return self._trace(arguments)

    def _keep(self, entry: Entry) -> None:
        self.entries = [entry, *[other for other in self.entries if other is not entry]][:PROGRAMS]
        self.latest = entry

    def _trace(self, arguments: Arguments) -> Any:
        signature = arguments.signature, MODE.get().recording
        similar = [seen for seen in self.sightings if seen.signature == signature]
        unchanged = [seen for seen in similar if not seen.changed and not seen.guards.broken()]
        fixed, earlier = arguments.fixed(), self.sightings[-1].guards if self.sightings else None
        guards = Guards(self.function, fixed, earlier)
        recording = Recording(self.function, arguments, guards)
        alive = fixed, [slot.holder for slot in recording.slots.values()], recording.results.source
        changed = guards.broken(but_flags=True)
        now = _Sighting(signature, guards, changed, recording.found(), recording.did(), alive)
        twin = next((seen for seen in unchanged if seen.found == now.found), None)

        if now.changed:
            _forget_stand_ins(Guards(self.function, fixed, guards))
        if now.changed and similar and similar[-1].changed:
            recording.undo()
            raise JitError(
                f"the function changes {now.changed[0]} on every call, and compiled code would not. "
                "Do that outside it: pass random numbers and counts in, and return what is to be kept"
            )
        if twin and not now.changed and twin.did != now.did:
            recording.undo()
            raise JitError(
                "two calls with like arguments did different things, so the function depends on something "
                "that jit cannot follow, such as random numbers or a clock: pass that in as an argument"
            )
        out = recording.result()
        if twin and not now.changed:
            self.sightings = [seen for seen in self.sightings if seen is not twin and not seen.changed]
            self._keep(self._entry(recording))
        else:
            self._back_off(similar)
            self.sightings = [*self.sightings, now][-PROGRAMS // 2 :]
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

    def _back_off(self, similar: list[_Sighting]) -> None:
        doublings = (self.traces - FREE_TRACES) // 2
        self.rest = 0 if doublings < 0 else min(2 ** min(doublings, 20), LONGEST_REST)
        if self.traces == FREE_TRACES + 8:
            causes = similar[-1].guards.broken() if similar else []
            cause = causes[0] if causes else "a shape, an integer or another fixed argument"
            warnings.warn(
                f"jit mostly runs this function eagerly, because {cause} keeps changing: "
                "pass what changes as a float or a NumPy value, and keep shapes fixed",
                stacklevel=5,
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


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """`function` as native code. It may be a whole training step: forward, `backward()` and the update.

    The first two calls with arguments of a kind run eagerly, and are traced. Later calls return what
    `function` would, to rounding. What cannot be compiled raises `JitError`.
    """
    if not callable(function):
        raise TypeError(f"jit takes a function, not a {type(function).__name__}")
    versions = _Versions(function)

    def compiled(*args: Any, **kwargs: Any) -> Any:
        out = versions.latest(args, kwargs)
        return versions.call(args, kwargs) if out is MISS else out

    return functools.update_wrapper(compiled, function, updated=())
