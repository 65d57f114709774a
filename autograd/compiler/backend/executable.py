"""A compiled program: its memory, its machine code, and the instructions that run it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from ...fast.threads import MOST_THREADS, cores
from ...program.steps import Program, Step
from .explaining import explanation
from .fallback import in_python, mending, raise_failure
from .kernels.machine import compile_kernels
from .memory import (
    ARENA,
    FIRST_ARGUMENT,
    SCRATCH,
    Array,
    Memory,
    Task,
    View,
    aligned,
    overwritable,
    place,
)
from .operations import with_own_memory
from .planning.lowering import Lowering
from .rules.expansions import expanded
from .runtime import interpreter

GIL_RELEASE_WORK = 200_000  # elements of work, from which other Python threads get to run meanwhile

State = tuple[Step | None, Step | None]  # its value before a call if that is read, and after if it is written


class Executable:
    """Call `run(*arrays)`: one C-ordered array per argument, and then an empty one per result with axes.

    Arguments and results without axes are in `numbers`, as arrays of one element. Each piece of state
    is an array given to `bind`, and is updated in place. If `run` returns anything true, pass that to `fail`.
    """

    def __init__(
        self,
        program: Program,
        arguments: Sequence[Step],
        state: Sequence[State],
        results: Sequence[Step],
        explained: bool = False,
    ) -> None:
        program, new = expanded(program, [*arguments, *results, *filter(None, itertools.chain(*state))])
        arguments, results = [new[step] for step in arguments], [new[step] for step in results]
        state = [(before and new[before], after and new[after]) for before, after in state]
        owners = with_own_memory(program, [*results, *[after for _, after in state if after]])
        results, afters = owners[: len(results)], iter(owners[len(results) :])
        state = [(before, after and next(afters)) for before, after in state]
        passed = [step for step in (*arguments, *results) if step.shape]
        views = {step: View.whole(step.shape, step.dtype, i) for i, step in enumerate(passed, FIRST_ARGUMENT)}
        self._first_state = FIRST_ARGUMENT + len(passed)
        homes: list[View | None] = []
        for base, (before, after) in enumerate(state, self._first_state):
            step = before or after
            homes.append(View.whole(step.shape, step.dtype, base) if step else None)
            if before and homes[-1]:
                views[before] = homes[-1]
        for step in (*arguments, *results):
            if not step.shape:
                views[step] = View.holding(np.zeros((), step.dtype))  # so that it is never used for another

        lowering = Lowering(itertools.count(self._first_state + len(state)))
        lowering.views = views
        lowering.program(program.needed_for(owners), owners)
        _write_back(
            lowering, [(views[after], home) for (_, after), home in zip(state, homes) if after and home]
        )
        numbers = [views[step] for step in (*arguments, *results) if not step.shape]
        self._memory = Memory(next(lowering.free_bases))
        scratch = self._allocate(lowering.tasks, numbers)
        self.explanation = explanation(lowering.tasks) if explained else ""
        self.numbers = [self._memory.array(view, ()).reshape(1) for view in numbers]
        self._checks: list[Task] = []  # the kernels that may fail; the first has status 1
        self._callbacks: list[Callable[..., None]] = []
        self.run = self._link(lowering.tasks, scratch)

    def bind(self, i: int, array: Array) -> None:
        self._memory.bind(self._first_state + i, array)

    def fail(self, status: int, *arrays: Array) -> NoReturn:
        tile, check = divmod(status, interpreter.STATUS_PER_TILE)
        raise_failure(self._checks[check - 1], tile, self._memory, arrays)

    def _allocate(self, tasks: list[Task], kept: list[View]) -> int:
        """Returns the bytes of scratch that each thread has."""
        everything, size = [inner for task in tasks for inner in task.with_inner()], place(tasks, kept, ARENA)
        for task in everything:
            if task.loop:
                size = place(task.loop.body, [], ARENA, size)
        scratch = max([place(body, [], SCRATCH) for task in everything for _, body in task.tiles], default=0)
        arena = aligned((size,), np.uint8)
        for view in (view for task in everything for view in (*task.reads, *task.operands)):
            if (content := view.buffer.content) is not None:
                np.ndarray(content.shape, content.dtype, arena, view.buffer.offset)[...] = content
                view.buffer.content = None
        self._memory.bind(ARENA, arena)
        # Any worker may steal a tile, even one that was started for another program.
        self._memory.bind(SCRATCH, aligned((MOST_THREADS * scratch,), np.uint8))
        return scratch

    def _link(self, tasks: list[Task], scratch: int) -> Callable[..., int]:
        everything = [inner for task in tasks for inner in task.with_inner()]
        recipes = [recipe for recipe in dict.fromkeys(task.kernel for task in everything) if recipe]
        self._kernels = compile_kernels([recipe.write() for recipe in recipes])
        self._addresses = {recipe: kernel.address for recipe, kernel in zip(recipes, self._kernels)}
        code, tiled = self._encode(tasks), any(task.tiles for task in everything)
        del self._addresses
        return interpreter.runner(
            code,
            self._memory.bases,
            operands=max([len(task.reads) + len(task.writes) for task in everything], default=0),
            threads=cores() if tiled else 1,
            scratch=scratch,
            release_gil=tiled or sum(task.work for task in tasks) > GIL_RELEASE_WORK,
        )

    def _encode(self, tasks: list[Task]) -> interpreter.Code:
        code: interpreter.Code = []
        for task in tasks:
            if task.kernel:
                operands: list[int] = []
                for view in task.reads + task.writes:
                    operands += *view.address, view.per_tile * view.dtype.itemsize
                if task.move and operands[:3] == operands[3:]:
                    continue
                if task.step:
                    self._checks.append(task)
                mend = self._call(mending(task, self._memory)) if task.mended else []
                code += interpreter.call_kernel(
                    self._addresses[task.kernel], len(self._checks), operands, mend
                )
            elif task.tiles:
                code += interpreter.share_tiles(
                    task.tiles[0][0], *[self._encode(body) for _, body in task.tiles]
                )
            elif loop := task.loop:
                pointers = [(p.buffer.base or 0, *p.start.address, p.step, p.mask) for p in loop.pointers]
                self._memory.within.update(pointer[:2] for pointer in pointers)
                code += interpreter.loop(loop.rounds, pointers, self._encode(loop.body))
            else:
                code += self._call(in_python(task, self._memory))
        return code

    def _call(self, function: Callable[..., None]) -> interpreter.Code:
        self._callbacks.append(function)
        return interpreter.call_python(function)


def _write_back(lowering: Lowering, updates: Sequence[tuple[View, View]]) -> None:
    """Have each new value written straight to its home if the old one is dead by then, or else copied."""
    # No state changes until the last step that can raise is over.
    safe = max([time + 1 for time, task in enumerate(lowering.tasks) if task.may_raise()], default=0)
    for (new, home), in_place in zip(updates, overwritable(lowering.tasks, updates, safe)):
        if in_place:
            new.buffer.base = home.buffer.base
        else:
            lowering.copy(new, home)
