"""The native loop that calls a list of kernels, and the threads that share tiles with it."""

from __future__ import annotations

import ctypes
import functools
import os
import queue
import threading
from collections.abc import Callable
from string import Template
from typing import Any

import numpy as np

from .machine import Module
from .memory import SCRATCH

FIRST_ARGUMENT = 2  # in the table of base addresses, after the arena and the scratch

# run(code, bases, progress, *arrays), as a built-in function: a call through ctypes costs ten times as much.
#   code:     tiles, whether to let go of the GIL, the most operands, then for each kernel its address, its
#             number of operands and (base, offset, bytes per tile) for each; then 0
#   bases:    the table of base addresses, into which those of `arrays` are put
#   progress: tiles taken and tiles finished, shared among threads; unused if there is one tile
# It returns 0, or the position in `code` of the kernel whose check failed.
_RUN = """
define internal ptr @data(ptr %args, i64 %i) {
  %place = getelementptr ptr, ptr %args, i64 %i
  %array = load ptr, ptr %place
  %field = getelementptr i8, ptr %array, i64 $DATA
  %data = load ptr, ptr %field
  ret ptr %data
}

define internal i64 @word(ptr %code, i64 %i) alwaysinline {
  %place = getelementptr i64, ptr %code, i64 %i
  %word = load i64, ptr %place
  ret i64 %word
}

define internal i64 @kernels(ptr %code, ptr %bases, i64 %tile) {
entry:
  %most = call i64 @word(ptr %code, i64 2)
  %operands = alloca i64, i64 %most
  br label %next
next:
  %at = phi i64 [3, %entry], [%after, %call]
  %kernel = call i64 @word(ptr %code, i64 %at)
  %end = icmp eq i64 %kernel, 0
  br i1 %end, label %done, label %start
start:
  %at1 = add i64 %at, 1
  %count = call i64 @word(ptr %code, i64 %at1)
  %at2 = add i64 %at, 2
  br label %operand
operand:
  %i = phi i64 [0, %start], [%i1, %operand]
  %p = phi i64 [%at2, %start], [%after, %operand]
  %p1 = add i64 %p, 1
  %p2 = add i64 %p, 2
  %after = add i64 %p, 3
  %which = call i64 @word(ptr %code, i64 %p)
  %base = call i64 @word(ptr %bases, i64 %which)
  %offset = call i64 @word(ptr %code, i64 %p1)
  %stride = call i64 @word(ptr %code, i64 %p2)
  %shift = mul i64 %stride, %tile
  %first = add i64 %base, %offset
  %address = add i64 %first, %shift
  %place = getelementptr i64, ptr %operands, i64 %i
  store i64 %address, ptr %place
  %i1 = add i64 %i, 1
  %more = icmp ult i64 %i1, %count
  br i1 %more, label %operand, label %call
call:
  %function = inttoptr i64 %kernel to ptr
  %failed = call i64 %function(ptr %operands)
  %fine = icmp eq i64 %failed, 0
  br i1 %fine, label %next, label %done
done:
  %status = phi i64 [0, %next], [%at, %call]
  ret i64 %status
}

define internal i64 @tiles(ptr %code, ptr %bases, ptr %taken) {
entry:
  %tiles = call i64 @word(ptr %code, i64 0)
  %finished = getelementptr i64, ptr %taken, i64 1
  %single = icmp eq i64 %tiles, 1
  br i1 %single, label %once, label %take
once:
  %status = call i64 @kernels(ptr %code, ptr %bases, i64 0)
  ret i64 %status
take:
  %tile = atomicrmw add ptr %taken, i64 1 seq_cst
  %left = icmp ult i64 %tile, %tiles
  br i1 %left, label %work, label %wait
work:
  call i64 @kernels(ptr %code, ptr %bases, i64 %tile)
  atomicrmw add ptr %finished, i64 1 seq_cst
  br label %take
wait:
  %count = load atomic i64, ptr %finished seq_cst, align 8
  %all = icmp eq i64 %count, %tiles
  br i1 %all, label %done, label %wait
done:
  ret i64 0
}

define ptr @run(ptr %self, ptr %args, i64 %count) {
entry:
  %code = call ptr @data(ptr %args, i64 0)
  %bases = call ptr @data(ptr %args, i64 1)
  %progress = call ptr @data(ptr %args, i64 2)
  br label %next
next:
  %i = phi i64 [3, %entry], [%i1, %argument]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %argument, label %start
argument:
  %data = call ptr @data(ptr %args, i64 %i)
  %which = add i64 %i, $SHIFT
  %place = getelementptr ptr, ptr %bases, i64 %which
  store ptr %data, ptr %place
  %i1 = add i64 %i, 1
  br label %next
start:
  %flag = call i64 @word(ptr %code, i64 1)
  %long = icmp ne i64 %flag, 0
  br i1 %long, label %released, label %held
released:
  %thread = call ptr inttoptr (i64 $PyEval_SaveThread to ptr)()
  %a = call i64 @tiles(ptr %code, ptr %bases, ptr %progress)
  call void inttoptr (i64 $PyEval_RestoreThread to ptr)(ptr %thread)
  br label %done
held:
  %b = call i64 @tiles(ptr %code, ptr %bases, ptr %progress)
  br label %done
done:
  %status = phi i64 [%a, %released], [%b, %held]
  %result = call ptr inttoptr (i64 $PyLong_FromLongLong to ptr)(i64 %status)
  ret ptr %result
}
"""


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


@functools.cache
def runner() -> Callable[..., int]:
    names = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyLong_FromLongLong")
    api = {name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in names}
    # An array's data pointer is its first field after the object header, in NumPy's public ABI.
    module = Module([Template(_RUN).substitute(api, DATA=object.__basicsize__, SHIFT=FIRST_ARGUMENT - 3)])
    method = _MethodDef(b"run", module.address("run"), 0x80)  # METH_FASTCALL
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    owner = (module, method)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))  # for good: a thread may still run it at exit
    return signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(method), owner, None)  # type: ignore[no-any-return]


def cores() -> int:
    """How many threads share tiles: the cores that we may use, up to 8, or OMP_NUM_THREADS if lower."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(usable, 8, int(asked) if asked.isdigit() else 8))


@functools.cache
def _jobs(process: int) -> queue.SimpleQueue[tuple[Any, ...]]:
    """The helpers' queue. It is kept per process, because threads do not survive a fork."""
    jobs: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def serve(run: Callable[..., int]) -> None:
        while True:
            run(*jobs.get())

    for _ in range(max(1, cores() - 1)):
        threading.Thread(target=serve, args=(runner(),), name="chainrule tiles", daemon=True).start()
    return jobs


def share(code: Any, bases: Any, scratches: list[int], *arrays: Any) -> None:
    """Run tiles here and on a helper for each spare scratch. One that wakes late finds none left."""
    progress, jobs = np.zeros(2, np.int64), _jobs(os.getpid())
    for scratch in scratches:
        own = bases.copy()
        own[SCRATCH] = scratch
        jobs.put((code, own, progress, *arrays))
    runner()(code, bases, progress, *arrays)
