"""A compiled program in words: what runs as native code, and why the rest does not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...ops.indexing import getitem, scatter
from ...ops.linalg import matmul
from ...ops.matrices import cholesky, det, inv, slogdet, solve
from ...ops.updates import setitem
from ...program.steps import CALL, Step
from .kernels.ir import TYPES
from .memory import Task
from .operations import ELEMENTWISE, REDUCTIONS, working_dtype
from .rules.algebra import MAX_FACTORED


def _reason(step: Step) -> str:
    op, values = step.op, [x for x in (step, *step.args) if x.dtype.names is None]
    if op is CALL:
        return "a primitive, a random layer or another Python function is called each time"
    if any(not x.size for x in values):
        return "an array is empty"
    if foreign := [x.dtype for x in values if x.dtype not in TYPES]:
        return f"no kernel works in {foreign[0]}"
    if op is matmul and step.dtype.kind == "f":
        return "BLAS is faster for a product this large"
    if op in (solve, inv, det, slogdet, cholesky):
        return f"LAPACK is faster beyond {MAX_FACTORED} rows"
    if op in (getitem, setitem, scatter) and any(arg.dtype.kind == "b" for arg in step.args[1:]):
        return "the index is a mask"
    if op in ELEMENTWISE or op in REDUCTIONS or op in (matmul, scatter, setitem):
        return f"no kernel for {op.name} works in {working_dtype(step)}"
    return "it has no kernel"


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def explanation(tasks: Sequence[Task]) -> str:
    everything = [inner for task in tasks for inner in task.with_inner()]
    kernels = [task.kernel for task in everything if task.kernel]
    native = [f"{_count(len(kernels), 'call')} of {_count(len(set(kernels)), 'kernel')}"]
    if tiled := sum(bool(task.tiles) for task in everything):
        native.append(f"{_count(tiled, 'part')} shared among the cores")
    native += [f"a loop of {_count(task.loop.rounds, 'round')}" for task in everything if task.loop]
    left = Counter(
        f"{step.op.name}({', '.join(f'{x.dtype} {x.shape}' for x in step.args)}): {_reason(step)}"
        for task in everything
        if (step := task.step) and not task.kernel
    )
    lines = [f"  {n} × {text}" for text, n in left.most_common()]
    rest = f"{_count(left.total(), 'step')}" if left else "nothing"
    return "\n".join([f"Native code: {', '.join(native)}.", f"In Python: {rest}.", *lines])
