"""The native interpreter that runs a program: it calls kernels and Python, shares out tiles, and loops.

A program is an array of 64-bit words: a header, and then a block of instructions. A block ends with 0. Each
instruction starts with its kind and its length in words, and the functions below make one of each kind.
An operand is found through a table of base addresses, which changes from call to call and round to round.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..kernels.control import WORD, Function, Word
from ..kernels.ir import Variable
from ..kernels.machine import Module
from ..memory import FIRST_ARGUMENT, SCRATCH
from . import capi
from .team import Team

RELEASE_GIL, MAX_OPERANDS, THREADS, SCRATCH_BYTES, BASES, ARGUMENTS, ARGUMENT_COUNT, FAILED, HEADER = range(9)
END, KERNEL, PYTHON, TILES, LOOP = range(5)
RAISED = -1  # the status after an exception in Python
STATUS_PER_TILE = 2**32  # what is added to the status of a kernel that fails in a tile

Code = list[int]


def _instruction(kind: int, *words: int) -> Code:
    return [kind, len(words) + 2, *words]


def call_kernel(address: int, status: int, operands: Sequence[int], otherwise: Sequence[int] = ()) -> Code:
    """An operand is three words: its base, its offset, and its bytes per tile.

    If the kernel fails, the program goes on with the code in `otherwise`, or else stops with `status`.
    """
    length = len(operands) + len(otherwise) + 5
    return [KERNEL, length, address, 0 if otherwise else status, len(operands) // 3, *operands, *otherwise]


def call_python(function: Callable[..., None]) -> Code:
    """It gets the call's arrays, and must be kept alive."""
    return _instruction(PYTHON, id(function))


def share_tiles(count: int, each: Code, last: Code | None = None) -> Code:
    """Run `each` for `count` tiles, and `last` for a shorter one, in any order."""
    return _instruction(TILES, count + (last is not None), count, len(each) + 1, *each, END, *last or (), END)


def loop(rounds: int, pointers: Sequence[Sequence[int]], body: Code) -> Code:
    """A pointer `(place, base, offset, step, mask)` is set to `base + offset + (round & mask) * step`."""
    return _instruction(LOOP, rounds, len(pointers), *chain.from_iterable(pointers), *body, END)


def _execute() -> Function:
    """Run a block. Returns 0, the status of the kernel whose check failed, or RAISED."""
    f = Function("execute", 4)
    program, first, tile, thread = f.args
    bases, operands = program[BASES], f.stack_array(program[MAX_OPERANDS])
    own_scratch, counter = program[SCRATCH_BYTES] * thread, Variable(first)
    with f.forever() as break_if:
        instruction = f.word(counter.get())
        kind = instruction[0]
        break_if(kind.equals(END))
        counter.set(instruction.at(instruction[1]))
        with f.when(kind.equals(KERNEL)):
            with f.each(instruction[4]) as i:
                operand = instruction.at(i * 3 + 5)
                shift = operand[0].equals(SCRATCH).choose(own_scratch, operand[2] * tile)
                operands[i] = bases[operand[0]] + operand[1] + shift
            with f.when(f.call(instruction[2], operands).differs(0)):
                with f.when(instruction[3].differs(0)):
                    f.give(instruction[3])
                counter.set(instruction.at(instruction[4] * 3 + 5))
        with f.when(kind > KERNEL):
            status = f.call("control", program, instruction)
            with f.when(status.differs(0)):
                f.give(status)
    return f


def _control() -> Function:
    """Carry out an instruction that is not a kernel's."""
    f = Function("control", 2)
    program, instruction = f.args
    kind, bases = instruction[0], program[BASES]
    with f.when(kind.equals(TILES)):
        f.call("share", program, instruction, instruction[2], program[THREADS])
        # After a failure, go through them again in order, so that the first one is there to be seen.
        with f.each(program[FAILED] * instruction[2]) as tile:
            status = f.call("tile", program, instruction, tile, 0)
            with f.when(status.differs(0)):
                program[FAILED] = 0
                f.give(status)
    with f.when(kind.equals(LOOP)), f.each(instruction[2]) as turn:
        with f.each(instruction[3]) as i:
            pointer = instruction.at(i * 5 + 4)
            bases[pointer[0]] = bases[pointer[1]] + pointer[2] + pointer[3] * (turn & pointer[4])
        status = f.call("execute", program, instruction.at(instruction[3] * 5 + 4), 0, 0)
        with f.when(status.differs(0)):
            f.give(status)
    with f.when(kind.equals(PYTHON)):
        gil = f.call(capi.python("PyGILState_Ensure"), returns="i32").name
        arguments = program[ARGUMENTS], program[ARGUMENT_COUNT]
        result = f.call(capi.python("PyObject_Vectorcall"), instruction[2], *arguments, 0)
        f.call(capi.python("Py_DecRef"), result, returns="void")
        f.call(capi.python("PyGILState_Release"), Word(f, gil, np.dtype(np.int32)), returns="void")
        f.give(result.equals(0).choose(f.word(RAISED), 0))
    return f


def _tile() -> Function:
    f = Function("tile", 4)
    program, instruction, tile, thread = f.args
    last = tile.equals(instruction[3])
    block = instruction.at(last.choose(instruction[4], 0) + 5)
    tile = f.word(last.choose(0, tile))
    status = f.call("execute", program, block, tile, thread)
    with f.when(status.differs(0)):
        program.atomic("xchg", FAILED, 1)
        f.give(status + tile * STATUS_PER_TILE)
    return f


def _run() -> Function:
    """Python's `run(program, *arrays)`."""
    f = Function("run", 3)
    _, args, count = f.args
    program, data = args[0][capi.ARRAY_DATA // WORD], capi.ARRAY_DATA // WORD
    program[ARGUMENTS], program[ARGUMENT_COUNT] = args.at(1), count - 1
    with f.each(count - 1) as i:
        program[BASES][i + FIRST_ARGUMENT] = args[i + 1][data]
    release, thread_state = program[RELEASE_GIL] > 0, Variable(f.word(0))
    with f.when(release):
        thread_state.set(f.call(capi.python("PyEval_SaveThread")))
    status = f.call("execute", program, program.at(HEADER), 0, 0)
    with f.when(release):
        f.call(capi.python("PyEval_RestoreThread"), thread_state.get(), returns="void")
    with f.when(status.differs(RAISED)):
        f.give(f.call(capi.python("PyLong_FromLongLong"), status))
    return f


@functools.cache
def _runtime() -> tuple[Callable[..., int], Callable[[int], None]]:
    team = Team()
    module = Module([*team.definitions(), *[f().definition() for f in (_execute, _control, _tile, _run)]])
    capi.immortal((module, team))  # workers still run this code at exit
    return capi.builtin("run", module.address("run")), lambda size: team.grow(size, module.address("serve"))


def runner(
    code: Code, bases: NDArray[np.int64], *, operands: int, threads: int, scratch: int, release_gil: bool
) -> Callable[..., int]:
    """A function of a call's arrays that returns 0, or the status of the kernel whose check failed.

    No kernel has more than `operands`. Each thread has `scratch` bytes. `bases` must be kept alive.
    """
    run, start_workers = _runtime()
    start_workers(threads)
    header = [release_gil, operands, threads, scratch, bases.ctypes.data, 0, 0, 0]
    return functools.partial(run, np.array([*header, *code, END], np.int64))
