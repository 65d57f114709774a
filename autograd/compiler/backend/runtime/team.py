"""The worker threads that share the tiles of a task with the thread that runs the program.

The caller deals each thread an equal run of tiles, so that a thread finds its part of the data in its own
cache, task after task. A thread that is done steals from the others. A tile is claimed by counting down,
and the job is read only after that: the caller cannot move on while a claimed tile is unfinished, and it
never waits for a worker that has claimed nothing, be that worker asleep, descheduled or lost in a fork.
"""

from __future__ import annotations

import ctypes
import os
import threading

import numpy as np

from ....fast.threads import MOST_THREADS
from ..kernels.control import Function, Word
from ..kernels.ir import Variable, Vec
from ..memory import aligned
from . import capi

IDLE_SPINS = 2**19  # looks for work before a worker sleeps: about 0.3 ms
SPINS_PER_YIELD = 2**12  # a waiting thread offers its core this often

# The team's table, in words. What different threads write lies on different cache lines.
LINE = 8
BUSY = 0
PROGRAM, INSTRUCTION, TILES, THREADS = range(LINE, LINE + 4)  # the job
FINISHED = 2 * LINE
UNCLAIMED, ASLEEP, LOCK = 0, LINE, LINE + 1  # in each thread's own part
_FIRST_THREAD, _PER_THREAD = 3 * LINE, 2 * LINE


class Team:
    """`definitions` needs a function `tile(program, instruction, tile, thread)` beside it."""

    def __init__(self) -> None:
        self.table = aligned((_FIRST_THREAD + _PER_THREAD * MOST_THREADS,), np.int64)
        self.size = 1
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def definitions(self) -> list[str]:
        return [function.definition() for function in (self._work(), self._serve(), self._share())]

    def grow(self, size: int, serve: int) -> None:
        """Start workers, which run the machine code at `serve`, until there are `size` threads."""
        target = ctypes.CFUNCTYPE(None, ctypes.c_int64)(serve)
        for thread in range(self.size, size):
            self.table[_FIRST_THREAD + _PER_THREAD * thread + LOCK] = capi.held_lock()
            threading.Thread(target=target, args=(thread,), name="jit worker", daemon=True).start()
            self.size += 1

    def _reset(self) -> None:
        self.table[:], self.size = 0, 1

    def _team(self, f: Function) -> Word:
        return f.word(self.table.ctypes.data)

    def _part(self, f: Function, thread: Vec) -> Word:
        return self._team(f).at(thread * _PER_THREAD + _FIRST_THREAD)

    def _work(self) -> Function:
        """Do the thread's own tiles, and then any that the others have left."""
        f = Function("work", 2)
        (thread, threads), team, done = f.args, self._team(f), Variable(f.word(0))
        with f.each(threads) as turn:
            owner = thread + turn
            owner = (owner >= threads).choose(owner - threads, owner)
            part = self._part(f, owner)
            with f.forever() as break_if:
                break_if(part.atomic_load(UNCLAIMED) <= 0)
                ticket = part.atomic("add", UNCLAIMED, -1)
                break_if(ticket <= 0)
                tile = team[TILES] * (owner + 1) / team[THREADS] - ticket
                f.call("tile", team[PROGRAM], team[INSTRUCTION], tile, thread)
                done.set(done.get() + 1)
        team.atomic("add", FINISHED, done.get())
        return f

    def _serve(self) -> Function:
        """A worker's life. It stays awake for a moment after a job, since the next one often comes soon."""
        f = Function("serve", 1)
        [thread], spins = f.args, Variable(f.word(0))
        part = self._part(f, thread)
        with f.forever():
            with f.when(part.atomic_load(UNCLAIMED) > 0):
                f.call("work", thread, self._team(f).atomic_load(THREADS))
                spins.set(f.word(0))
            _spin(f, spins)
            with f.when(spins.get() > IDLE_SPINS):
                part.atomic("xchg", ASLEEP, 1)  # a job posted just now goes by without this worker
                f.call(capi.python("PyThread_acquire_lock"), part[LOCK], 1, returns="i32")
                spins.set(f.word(0))
        return f

    def _share(self) -> Function:
        """Run all the tiles of an instruction: with the workers, unless another call has them."""
        f = Function("share", 4)
        (program, instruction, tiles, threads), team = f.args, self._team(f)
        with f.when(team.atomic("xchg", BUSY, 1) > 0):
            with f.each(tiles) as tile:
                f.call("tile", program, instruction, tile, 0)
            f.give(0)
        team[PROGRAM], team[INSTRUCTION], team[TILES], team[FINISHED] = program, instruction, tiles, 0
        team.atomic("xchg", THREADS, threads)
        with f.each(threads) as thread:
            part = self._part(f, thread)
            part.atomic("xchg", UNCLAIMED, tiles * (thread + 1) / threads - tiles * thread / threads)
            with f.when(part.atomic_load(ASLEEP) > 0):
                part.atomic("xchg", ASLEEP, 0)
                f.call(capi.python("PyThread_release_lock"), part[LOCK], returns="void")
        f.call("work", 0, threads)
        spins = Variable(f.word(0))
        with f.forever() as break_if:
            break_if(team.atomic_load(FINISHED).equals(tiles))
            _spin(f, spins)
        team.atomic("xchg", BUSY, 0)
        return f


def _spin(f: Function, spins: Variable) -> None:
    spins.set(spins.get() + 1)
    with f.when((spins.get() & (SPINS_PER_YIELD - 1)).equals(0)):
        f.call(capi.yield_core(), returns="i32")
