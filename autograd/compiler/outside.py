"""Watches a traced call for what a program would freeze: random numbers, clocks, files and the environment.

Names alone cannot tell `default_rng(0)` from `default_rng(None)`, nor a branch that runs from one that does
not. So code that names anything suspect is traced under a profile hook, which sees each call that it makes.
"""

from __future__ import annotations

import datetime
import dis
import functools
import inspect
import itertools
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from ..libraries import LIBRARIES, is_ours, package_of
from ..mode import MODE
from ..program.traced import Traced
from ..reflection import ABSENT, names_in, neighbours_in, owner
from ..tree import leaves
from .conditions import random_state
from .guards import Guards

_PURE = {
    "builtins",
    "numpy",
    "math",
    "operator",
    "_operator",
    "functools",
    "itertools",
    "collections",
    "types",
}
_SUSPECT = {
    "random",
    "open",
    "input",
    "eval",
    "exec",
    "__import__",
    "load",
    "loadtxt",
    "genfromtxt",
    "fromfile",
}
_BOOKKEEPING = {
    "importlib",
    "_frozen_importlib",
    "logging",
    "warnings",
}  # no result depends on what they read
_NATIVE_CLOCKS = set(
    itertools.product(("datetime64", "Timestamp", "to_datetime"), ("now", "today", "utcnow"))
)
_INPUT_TYPES = {"float", "ndarray", "float32", "float64", "int32", "int64"}
_ENTROPY = "draws random numbers without a seed"
_CLOCK = "reads a clock"

Check = Callable[[FrameType], str | None]


def _is_suspect(module: str | None) -> bool:
    if str(module).startswith("numpy.random"):
        return True
    return owner(module) == "foreign" and not is_ours(module) and package_of(module) not in _PURE


def _names_a_suspect(guards: Guards) -> bool:
    for names in map(names_in, guards.code):
        if _SUSPECT.intersection(names.globals + names.attributes):
            return True
        if any(name not in sys.modules for name in names.imports):
            return True
    for x in guards.reached.values():
        if isinstance(x, ModuleType):
            found = _is_suspect(x.__name__)
        elif isinstance(x, type) or inspect.isroutine(x):
            found = _is_suspect(getattr(x, "__module__", None)) or getattr(x, "__name__", "") in _SUSPECT
        else:
            found = any(_is_suspect(cls.__module__) for cls in type(x).__mro__)
        if found:
            return True
    return False


def _what_it_reads(builtin: Any) -> str | None:
    module, name = getattr(builtin, "__module__", None), getattr(builtin, "__name__", None)
    if module == "time":
        return None if name in ("sleep", "mktime", "strptime") else f"{_CLOCK}, time.{name}"
    if module in (os.name, "_uuid") and name != "fspath":
        return _ENTROPY if name in ("urandom", "getrandom") else f"asks the operating system ({name})"
    if name in ("now", "utcnow", "today") and datetime.date in getattr(builtin.__self__, "__mro__", ()):
        return f"{_CLOCK}, datetime's {name}"
    if builtin is open or builtin is np.fromfile:
        return "opens a file"
    return "reads input" if builtin is input else None


def _last_operand(frame: FrameType) -> object:
    """The last argument of the call in progress, or else the callee, if it is as plain as `a.b`."""
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    path: list[str] = []
    for step in reversed(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.insert(0, step.argval)
        elif step.opname.startswith("LOAD"):
            scope = {**frame.f_globals, **frame.f_locals}
            x = step.argval if step.opname == "LOAD_CONST" else scope.get(step.argval, ABSENT)
            return functools.reduce(lambda x, name: getattr(x, name, ABSENT), path, x)
    return ABSENT


def _discards_entropy(frame: FrameType | None) -> bool:
    """`RandomState(0)`, `Philox(key=0)` and a copied generator fetch some, and then overwrite it."""
    if frame is None or frame.f_globals.get("__name__") == "numpy.random._pickle":
        return True
    if {"RandomState", "Philox"}.isdisjoint(frame.f_code.co_names):
        return False
    return (seed := _last_operand(frame)) is not None and not callable(seed)


def _check_for(code: CodeType) -> Check | None:
    """For what the user's code does without a call that the hook would see."""
    neighbours = neighbours_in(code)
    if neighbours & _NATIVE_CLOCKS:
        return lambda frame: _CLOCK
    tested = [name for before, name in neighbours if before == "type"]
    if not tested or _INPUT_TYPES.isdisjoint(code.co_names):
        return None

    def check(frame: FrameType) -> str | None:
        found = [name for name in tested if Traced in map(type, leaves(frame.f_locals.get(name)))]
        return f"tests type({found[0]}) of an input, where isinstance would work" if found else None

    return check


class Watch:
    """Runs a function, and refuses it as soon as it reads from outside the state that `guards` follow."""

    def __init__(self, function: Callable[..., Any], guards: Guards) -> None:
        self.function, self.guards = function, guards
        self.checks = {id(code): check for code in guards.code if (check := _check_for(code))}
        self.libraries = {
            name: library.generator()
            for name, library in LIBRARIES.items()
            if library.generator and id(library.generator) in guards.reached
        }
        self.needed = bool(self.checks or self.libraries) or _names_a_suspect(guards)
        self.generators = self._generators() if self.needed else []
        self.start = self.states = self._states()
        self.in_host = False  # what a Host or a primitive does is done on every call
        self.environment: set[str] = set()

    def _generators(self) -> list[tuple[str, Any]]:
        shared = [("np.random", np.random.rand.__self__), ("random", random.random.__self__)]  # type: ignore[attr-defined]
        named = [(label, x) for label, x, _ in self.guards.generators]
        found = {id(x): (label, x) for label, x in (*named, *shared, *self.libraries.items())}
        if any(("random", "seed") in neighbours_in(code) for code in self.guards.code):
            # Every call then leaves it in one state, which can be guarded like any other.
            for label, x in shared:
                if id(x) in self.guards.reached:
                    self.guards.add(
                        f"the state of {label}", "{0}({1}) == {2}", random_state, x, random_state(x)
                    )
                    del found[id(x)]
        return list(found.values())

    def _states(self) -> list[Any]:
        return [random_state(x) for _, x in self.generators]

    def rewind(self) -> None:
        """Take back what a refused call drew, so that it can be run again eagerly."""
        for (_, x), state in zip(self.generators, self.start):
            if isinstance(x, random.Random):
                x.setstate(state)
            elif isinstance(old := pickle.loads(state), np.random.RandomState):
                x.set_state(old.get_state(legacy=False))
            elif not isinstance(old, np.random.SeedSequence):
                getattr(x, "bit_generator", x).state = getattr(old, "bit_generator", old).state

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.needed:
            return self.function(*args, **kwargs)
        tracer = MODE.get().tracer
        assert tracer
        self.refuse = tracer.refuse
        for x in self.guards.reached.values():
            if isinstance(x, functools.partial) and inspect.isbuiltin(x.func):  # the hook would not see it
                self._refuse(_what_it_reads(x.func))
        environ = type(os.environ)
        self.checks[id(environ.__getitem__.__code__)] = self._follow_variable
        for method in (environ.__setitem__, environ.__delitem__, environ.__iter__, environ.__len__):
            self.checks[id(method.__code__)] = lambda frame: "changes or lists os.environ"
        self.checks[id(random.Random.seed.__code__)] = lambda frame: (
            _ENTROPY if frame.f_locals["a"] is None else None
        )

        profiler: Any = sys.getprofile()
        sys.setprofile(self._see)
        try:
            out = self.function(*args, **kwargs)
        finally:
            sys.setprofile(profiler if callable(profiler) else None)
            if hasattr(profiler, "enable"):  # cProfile's
                profiler.enable()
            self.checks.clear()
        self._check_generators()
        return out

    def _see(self, frame: FrameType, event: str, arg: Any) -> None:
        if self.in_host != (MODE.get().tracer is None):
            self.in_host = not self.in_host
            if self.in_host:
                self._check_generators()
            else:
                self.states = self._states()
        if self.in_host:
            return
        if event == "c_call":
            if (what := _what_it_reads(arg)) and _is_for_the_user(frame):
                seeding = frame.f_code is random.SystemRandom.getrandbits.__code__
                self._refuse(None if seeding and _discards_entropy(frame.f_back) else what)
        elif (check := self.checks.get(id(frame.f_code))) and _is_for_the_user(frame):
            self._refuse(check(frame))

    def _follow_variable(self, frame: FrameType) -> None:
        environ, key = frame.f_locals["self"], frame.f_locals["key"]
        if key not in self.environment:
            self.environment.add(key)
            self.guards.add(f"os.environ[{key!r}]", "{0}.get({1}) == {2}", environ, key, environ.get(key))

    def _check_generators(self) -> None:
        for (label, x), before, now in zip(self.generators, self.states, self._states()):
            if before == now:
                continue
            if self.libraries.get(label) is x:  # a first call may make layers, so only the next is refused
                self.guards.add(f"the random state of {label}", "False", always=False)
            else:
                self._refuse(f"draws random numbers from {label}")

    def _refuse(self, what: str | None) -> None:
        if what:
            raise self.refuse(
                f"the function {what}, and jit would freeze the outcome: "
                "do that outside it and pass the result in, or do it in a @primitive"
            )


def _callers(frame: FrameType | None) -> Iterator[str | None]:
    """The modules of the calls in progress, from `frame` out to the traced function."""
    while frame and frame.f_code is not Watch.__call__.__code__:
        yield frame.f_globals.get("__name__")
        frame = frame.f_back


def _is_for_the_user(frame: FrameType) -> bool:
    """Rather than for the engine, a library on it, an import or a log."""
    callers = list(_callers(frame))
    nearest = next((name for name in callers if is_ours(name) or owner(name) == "user"), None)
    return not is_ours(nearest) and _BOOKKEEPING.isdisjoint(map(package_of, callers))
