"""A compiled program: its memory, its machine code, and the stages that run it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ...ops import NUMPY, OPS, Value
from ...ops.threads import cores
from ...program.steps import CALL, CHECK, Program, Step, form_of
from ...program.tracing import JitError
from .lowering import Lowering
from .machine import Module
from .memory import ARENA, SCRATCH, Buffer, Task, View, aligned, place
from .operations import role
from .runtime import FIRST_ARGUMENT, runner

LONG = 200_000  # elements of work, from which other Python threads get to run meanwhile
_UFUNCS = {op: function for function, op in NUMPY.items() if isinstance(function, np.ufunc)}

Stage = tuple[Callable[..., Any], dict[int, Task]]  # and the task that each status blames
State = tuple[Step | None, Step | None]  # its value before a call if that is read, and after if it is written


class Executable:
    """Call `run(*arrays)`: one C-ordered array per argument, and then an empty one per result with axes.

    Arguments and results without axes are in `numbers`, as arrays of one element. Each piece of state
    is an array given to `bind`, and is updated in place. If `run` returns anything true, pass that to `fail`.
    """

    def __init__(
        self, program: Program, arguments: Sequence[Step], state: Sequence[State], results: Sequence[Step]
    ) -> None:
        taken: set[Step] = set()

        def own(step: Step) -> Step:
            """`step`, or a copy of it if it has no memory to itself."""
            if step in taken or role(step) in ("given", "view"):
                step = program.unique(OPS["positive"], (step,), step.form)
            taken.add(step)
            return step

        state = [(before, after and own(after)) for before, after in state]
        results = [own(step) for step in results]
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

        lowering = Lowering(views)
        lowering.program(program.needed_for(taken), list(taken))
        _write_back(
            lowering, [(views[after], home) for (_, after), home in zip(state, homes) if after and home]
        )
        numbers = [views[step] for step in (*arguments, *results) if not step.shape]
        self._allocate(lowering.tasks, numbers, len(state))
        self.numbers = [view.array(self._memory[ARENA]).reshape(1) for view in numbers]
        self._checks: dict[int, Task] = {}
        self.run = self._link(lowering.tasks)

    def bind(self, i: int, array: Any) -> None:
        self._memory[self._first_state + i] = array
        self._bases[self._first_state + i] = array.ctypes.data

    def fail(self, status: int, *arrays: Any) -> NoReturn:
        _fail(self._checks[status], self._memory, arrays)

    def _allocate(self, tasks: list[Task], kept: list[View], states: int) -> None:
        arena = aligned((place(tasks, kept, ARENA),), np.uint8)
        used = {view.buffer: view for task in tasks for view in task.reads}
        for buffer, view in used.items():
            if buffer.content is not None:
                np.ndarray(buffer.content.shape, view.dtype, arena, buffer.offset)[...] = buffer.content
                buffer.content = None
        scratch = max([place(body, [], SCRATCH) for task in tasks for _, body in task.tiles], default=0)
        self._threads, self._scratch = cores(), scratch
        scratches = aligned((self._threads * scratch,), np.uint8)
        self._memory: list[Any] = [arena, scratches, *[None] * (self._first_state - 2 + states)]
        self._bases = np.zeros(len(self._memory), np.int64)
        self._bases[[ARENA, SCRATCH]] = arena.ctypes.data, scratches.ctypes.data

    def _link(self, tasks: list[Task]) -> Callable[..., Any]:
        everything = [*tasks, *[inner for task in tasks for _, body in task.tiles for inner in body]]
        texts = {task: task.kernel.text() for task in everything if task.kernel}
        names = {text: f"kernel{i}" for i, text in enumerate(dict.fromkeys(texts.values()))}
        declarations = sorted({line for task in texts for line in task.kernel.declarations})
        self._module = Module([*declarations, *[f"define i64 @{name}{text}" for text, name in names.items()]])
        addresses = {text: self._module.address(name) for text, name in names.items()}

        def words(task: Task) -> list[int]:
            code = [addresses[texts[task]], len(task.reads) + len(task.writes)]
            for view in task.reads + task.writes:
                size, buffer = view.dtype.itemsize, view.buffer
                assert buffer.base is not None
                code += [buffer.base, buffer.offset + view.offset * size, view.per_tile * size]
            return code

        def natively(tasks: list[Task]) -> Stage:
            phases: list[list[tuple[int, list[Task]]]] = []
            for previous, task in zip([None, *tasks], tasks):
                if task.tiles or not previous or previous.tiles:
                    phases.append(task.tiles or [(1, [task])])
                else:
                    phases[-1][0][1].append(task)
            code = [[(tiles, list(map(words, body))) for tiles, body in phase] for phase in phases]
            long = sum(task.work for task in tasks) > LONG
            run, positions = runner(code, self._bases, long, self._threads, self._scratch)
            kernels = [task for phase in phases for _, body in phase for task in body]
            checks = {position: task for position, task in zip(positions, kernels) if task.step}
            return run, checks

        stages: list[Stage] = []
        for native, group in itertools.groupby(tasks, lambda task: bool(task.kernel or task.tiles)):
            some = list(group)
            stages += [natively(some)] if native else [(_in_python(task, self._memory), {}) for task in some]
        if len(stages) == 1:
            [(run, self._checks)] = stages
            return run
        return partial(_in_turn, stages, self._memory)


def _in_turn(stages: list[Stage], memory: list[Any], *arrays: Any) -> None:
    for run, checks in stages:
        if status := run(*arrays):
            _fail(checks[status], memory, arrays)


def _write_back(lowering: Lowering, updates: Sequence[tuple[View, View]]) -> None:
    """Have each new value written straight to its home if the old one is dead by then, or else copied."""
    made: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    safe = 0  # from here on nothing can raise
    for time, task in enumerate(lowering.tasks):
        for view in task.writes:
            made.setdefault(view.buffer, time)
        last_read.update((view.buffer, time) for view in task.reads)
        if task.step and task.step.op.name != "matmul":
            safe = time + 1
    for new, home in updates:
        time, read = made[new.buffer], last_read.get(home.buffer, -1)
        if time >= safe and (read < time or (read == time and lowering.tasks[time].may_replace(home, new))):
            new.buffer.base = home.buffer.base
        else:
            lowering.copy(new, home)


def _reader(view: View, weak: bool, memory: list[Any]) -> Callable[[tuple[Any, ...]], Value]:
    """A function from a call's arrays to the value that `view` shows."""
    base = view.buffer.base
    assert base is not None
    if base == ARENA and view.shape:
        fixed = view.array(memory[ARENA])
        return lambda arrays: fixed

    def read(arrays: tuple[Any, ...]) -> Value:
        return view.array(arrays[base - FIRST_ARGUMENT] if memory[base] is None else memory[base])

    return (lambda arrays: read(arrays).item()) if weak else read


def _values(task: Task, memory: list[Any]) -> Callable[[tuple[Any, ...]], list[Value]]:
    assert task.step
    readers = [_reader(view, arg.weak, memory) for view, arg in zip(task.reads, task.step.args)]
    return lambda arrays: [read(arrays) for read in readers]


def _private(values: list[Value]) -> list[Value]:
    return [value.copy()[()] if isinstance(value, np.ndarray) else value for value in values]


def _fail(task: Task, memory: list[Any], arrays: tuple[Any, ...]) -> NoReturn:
    step, values = task.step, _private(_values(task, memory)(arrays))
    assert step
    # Either call raises, in the words of the eager error.
    step.value(*values[1:]) if step.op is CHECK else step.op.forward(*values, **step.params)
    raise JitError("a check failed in compiled code")


def _in_python(task: Task, memory: list[Any]) -> Callable[..., None]:
    step = task.step
    assert step
    values, result = _values(task, memory), _reader(task.writes[0], False, memory)
    ufunc = None if step.weak or step.op is OPS["positive"] else _UFUNCS.get(step.op)

    def call(*arrays: Any) -> None:
        if step.op is CHECK:
            ok, *others = _private(values(arrays))
            if not ok:
                step.value(*others)
            return
        value = step.value(*_private(values(arrays)))
        shape, dtype, _ = form_of(value if np.isscalar(value) else np.asarray(value))
        if shape != step.shape or not np.can_cast(dtype, step.dtype, "same_kind"):
            raise JitError(
                f"a function that jit calls on every step returned {dtype} {shape}, "
                f"but {step.dtype} {step.shape} when it was traced: it must keep to one shape and dtype"
            )
        result(arrays)[...] = value

    @np.errstate(all="ignore")  # as in the backward pass
    def compute(*arrays: Any) -> None:
        if ufunc:
            ufunc(*values(arrays), out=result(arrays))
        else:
            result(arrays)[...] = step.op.forward(*values(arrays), **step.params)

    return call if step.op is CALL or step.op is CHECK else compute
