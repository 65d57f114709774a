"""The C functions of Python and of the system that the runtime calls."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any

ARRAY_DATA = object.__basicsize__  # in NumPy's public ABI, an array's data pointer follows the header
_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


def _callable(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def python(name: str) -> int:
    """The address of a function of Python's C API."""
    return _address(getattr(ctypes.pythonapi, name))


def yield_core() -> int:
    """The address of the function that lets another thread have this core."""
    if sys.platform == "win32":
        return _address(ctypes.windll.kernel32.SwitchToThread)
    return _address(ctypes.CDLL(None).sched_yield)


def held_lock() -> int:
    """A new C lock, on which a thread can sleep until another releases it."""
    lock: int = _callable("PyThread_allocate_lock", ctypes.c_void_p)()
    _callable("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
    return lock


def immortal(x: object) -> None:
    _callable("Py_IncRef", None, ctypes.py_object)(x)


def builtin(name: str, address: int) -> Callable[..., int]:
    """Machine code as a built-in function. A call through ctypes costs ten times as much."""
    method = _MethodDef(name.encode(), address, _FASTCALL)
    immortal(method)
    make = _callable("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
    function: Callable[..., int] = make(ctypes.addressof(method), None, None)
    return function
