"""Loads runtime.ll, the native loop that calls kernels, and starts the threads that help it."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from ...ops.threads import MOST_THREADS
from .machine import Module
from .memory import SCRATCH, aligned

FIRST_ARGUMENT = 2  # in the table of base addresses, after the arena and the scratch
PATIENCE = 200  # times that an idle helper yields its core before it sleeps: about 0.1 ms
_BEDS = 24  # where the helpers' entries start in the team's table
_API = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyLong_FromLongLong",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)

# How many whole tiles there are, and the words of each of their kernels; then the same for a shorter one.
Phase = Sequence[tuple[int, Sequence[Sequence[int]]]]


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


def _api(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


class _Runtime:
    def __init__(self) -> None:
        functions = {name: getattr(ctypes.pythonapi, name) for name in _API}
        if sys.platform == "win32":
            functions["YIELD"] = ctypes.windll.kernel32.SwitchToThread
        else:
            functions["YIELD"] = ctypes.CDLL(None).sched_yield
            os.register_at_fork(after_in_child=self._forget_helpers)
        text = Template((resources.files(__package__) / "runtime.ll").read_text("ascii")).substitute(
            {name: ctypes.cast(function, ctypes.c_void_p).value for name, function in functions.items()},
            DATA=object.__basicsize__,  # in NumPy's public ABI, an array's data pointer follows the header
            SHIFT=FIRST_ARGUMENT - 3,
            SCRATCH=SCRATCH,
            PATIENCE=PATIENCE,
        )
        self.module = Module([text])
        self.team = aligned((_BEDS + 2 * MOST_THREADS,), np.int64)
        self.threads = 1
        # As a built-in function (METH_FASTCALL): a call through ctypes costs ten times as much.
        self.method = _MethodDef(b"run", self.module.address("run"), 0x80)
        make = _api("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
        self.run = make(ctypes.addressof(self.method), None, None)
        _api("Py_IncRef", None, ctypes.py_object)(self)  # for good: helpers still run its code at exit

    def hire(self, threads: int) -> None:
        serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.module.address("serve"))
        for thread in range(self.threads, threads):
            lock = self.team[_BEDS + 2 * thread + 1] = _api("PyThread_allocate_lock", ctypes.c_void_p)()
            _api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
            threading.Thread(target=serve, args=(self.team.ctypes.data, thread), daemon=True).start()
            self.threads += 1

    def _forget_helpers(self) -> None:
        self.team[:], self.threads = 0, 1


_runtime = functools.cache(_Runtime)


def runner(
    phases: Sequence[Phase], bases: Any, long: bool, threads: int, scratch: int
) -> tuple[Callable[..., int], list[int]]:
    """A function of a call's arrays, and what it returns if the check in each kernel fails.

    During a `long` run other Python threads get their turn. Each of `threads` has `scratch` bytes.
    """
    runtime, positions = _runtime(), []
    tiled = len(phases) > 1 or sum(tiles for tiles, _ in phases[0]) > 1
    most = max(kernel[1] for phase in phases for _, kernels in phase for kernel in kernels)
    code = [long or tiled, most, threads if tiled else 0, scratch, len(phases)]
    for phase in phases:
        header = len(code)
        code += [sum(tiles for tiles, _ in phase), 0, phase[0][0], 0]
        for _, kernels in phase:
            code[header + 3] = len(code)
            for kernel in kernels:
                positions.append(len(code))
                code += kernel
            code.append(0)
        code[header + 1] = len(code)
    if tiled:
        runtime.hire(threads)
    return functools.partial(runtime.run, np.array(code, np.int64), bases, runtime.team), positions
