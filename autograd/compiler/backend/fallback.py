"""Steps that Python carries out in the middle of a compiled program, on NumPy views of its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from ...ops import NUMPY, Value
from ...ops.arithmetic import positive
from ...program.steps import CALL, CHECK, form_of
from ...program.tracing import JitError
from .memory import ARENA, Array, Memory, Task, View

_UFUNCS = {op: f for f, op in NUMPY.items() if isinstance(f, np.ufunc) and op is not positive}

Arrays = tuple[Array, ...]  # those of one call


def _reader(view: View, weak: bool, memory: Memory) -> Callable[[Arrays], Value]:
    """A function from a call's arrays to the value that `view` shows."""
    if weak:
        return lambda arrays: memory.array(view, arrays).item()
    if view.buffer.base == ARENA:
        fixed = memory.array(view, ())
        return lambda arrays: fixed
    return lambda arrays: memory.array(view, arrays)


def _operands(task: Task, memory: Memory) -> Callable[[Arrays], list[Value]]:
    assert task.step
    readers = [_reader(view, arg.weak, memory) for view, arg in zip(task.operands, task.step.args)]
    return lambda arrays: [read(arrays) for read in readers]


def _copies(values: list[Value]) -> list[Value]:
    return [value.copy()[()] if isinstance(value, np.ndarray) else value for value in values]


def raise_failure(task: Task, tile: int, memory: Memory, arrays: Arrays) -> NoReturn:
    """After a kernel's check has failed, do the step again in Python, to raise the eager error."""
    step = task.step
    assert step
    found = [memory.array(view, arrays, tile) for view in task.operands]
    values = _copies([x.item() if arg.weak else x for x, arg in zip(found, step.args)])
    step.value(*values[1:]) if step.op is CHECK else step.op.forward(*values, **step.params)
    raise JitError("a check failed in compiled code")


def mending(task: Task, memory: Memory) -> Callable[..., None]:
    """What to call with a call's arrays after the task's kernel has failed."""
    step, operands = task.step, _operands(task, memory)
    assert step

    @np.errstate(all="ignore")
    def mend(*arrays: Array) -> None:
        step.op.forward(memory.array(task.writes[0], arrays), *operands(arrays), **step.params)

    return mend


def in_python(task: Task, memory: Memory) -> Callable[..., None]:
    """The task as a function of a call's arrays."""
    step = task.step
    assert step
    operands, result = _operands(task, memory), _reader(task.writes[0], False, memory)
    ufunc = None if step.weak else _UFUNCS.get(step.op)

    def call(*arrays: Array) -> None:
        value = step.value(*_copies(operands(arrays)))
        shape, dtype, _ = form_of(value if np.isscalar(value) else np.asarray(value))
        if shape != step.shape or not np.can_cast(dtype, step.dtype, "same_kind"):
            raise JitError(
                f"a function that jit calls on every step returned {dtype} {shape}, "
                f"but {step.dtype} {step.shape} when it was traced: it must keep to one shape and dtype"
            )
        result(arrays)[...] = value

    @np.errstate(all="ignore")  # as in the backward pass
    def compute(*arrays: Array) -> None:
        if ufunc:
            ufunc(*operands(arrays), out=result(arrays))
            return
        value = step.op.forward(*operands(arrays), **step.params)
        if step.dtype.names and value.dtype != step.dtype:  # as lstsq's residuals do, with the rank
            raise JitError(
                f"the results of {step.op.name} have other shapes for these values than when it was traced, "
                "which jit cannot compile: call it outside the compiled function"
            )
        result(arrays)[...] = value

    return call if step.op is CALL else compute
