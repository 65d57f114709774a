"""Whole matrices of derivatives, and products with them. Their passes are taken in batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..mode import MODE
from ..ops import Value
from ..tree import rebuild
from ..values import DType, Shape
from .batching import Batch, run_batched, stacked
from .derivatives import Derivative, grad
from .runs import Argnums, Function, Run, handed_out, in_dtype, join, matching, parts_of
from .staging import Kind, Untraceable, stage

MAX_BATCH_BYTES = 2**24  # of the values that one batch of passes holds at a time
MAX_SINGLE_PASSES = 10  # eagerly, tracing a pass and running it as a batch takes as long as these


def _on_units(linear: Callable[[Value], Value], shape: Shape, dtype: DType) -> Value:
    """The results of `linear` for each array that has a single 1, stacked."""
    count = math.prod(shape)

    def units(start: int, size: int) -> Value:
        return np.eye(size, count, start, dtype).reshape(size, *shape)

    def one_by_one() -> Value:
        return np.stack([linear(units(i, 1)[0]) for i in range(count)])

    if count <= (1 if MODE.get().tracer else MAX_SINGLE_PASSES):
        return one_by_one()
    try:
        staged = stage(linear, [units(0, 1)[0]], [Kind()])
    except Untraceable:  # a primitive's rule looks at its values
        return one_by_one()
    batches = math.ceil(count / max(MAX_BATCH_BYTES // staged.program.peak_bytes(), 1))
    step, blocks = math.ceil(count / batches), []
    for start in range(0, count, step):
        size = min(step, count - start)
        seeds, *captured = staged.inputs([units(start, size)])
        out = run_batched(staged.program, [Batch(seeds), *captured], size)
        block, *checked = [stacked(x, size) for x in out]
        staged.run_checks(checked)
        blocks.append(block)
    return staged.rebuilt([np.concatenate(blocks) if blocks[1:] else blocks[0]])


def _matrix(run: Run) -> Value:
    """The Jacobian, with outputs and variables flat, by whichever way takes fewer passes."""
    rows, columns = run.out.size, sum(x.size for x in run.variables)
    if not rows or not columns:
        return np.zeros((rows, columns), run.out.dtype)
    if rows > columns + 2:  # recording the backward pass costs about two more
        try:
            push = run.pusher()
            shape = run.variables[0].shape if len(run.variables) == 1 else (columns,)
            dtype = np.result_type(*[x.dtype for x in run.variables])
            return _on_units(lambda unit: push(unit).reshape(-1), shape, dtype).T
        except (TypeError, RuntimeError):
            pass  # a primitive's rule needs plain arrays; any other fault comes up again below
    return _on_units(lambda unit: join(run.pull(unit)).reshape(-1), run.out.shape, run.out.dtype)


def _jacobian(run: Run) -> Any:
    trees = []
    for rows in parts_of(_matrix(run), run.outputs):
        blocks = parts_of(rows, run.variables, rows.ndim - 1)
        trees.append(run.as_arguments([in_dtype(block, x.dtype) for block, x in zip(blocks, run.variables)]))
    return run.with_aux(rebuild(run.result, trees))


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The derivative of each entry of `f`'s result by each of its argument: shape `out.shape + x.shape`."""
    return Derivative("jacobian", _jacobian, f, argnums, has_aux)


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The second derivatives of `f`, which returns one number: shape `x.shape + x.shape`."""
    derivative = Derivative("hessian", _jacobian, f, argnums, has_aux)
    derivative.__wrapped__ = grad(f, argnums, has_aux)
    return derivative


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and the rate at which it changes as the arguments move along `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents: write jvp(f, (x,), (v,))")
    run = Run(lambda args: f(*args), tuple(primals))
    v = matching(tangents, run.arguments, run.variables, "tangents")
    if not run.path:
        tangent = np.zeros(run.out.shape, run.out.dtype)
    else:
        try:
            tangent = run.pusher()(v)
        except (TypeError, RuntimeError):  # as in `_matrix`
            tangent = _on_units(lambda unit: (join(run.pull(unit)) * v).sum(), run.out.shape, run.out.dtype)
    parts = parts_of(tangent.reshape(-1), run.outputs)
    parts = [in_dtype(t, x.dtype if x.dtype.kind == "f" else float) for t, x in zip(parts, run.outputs)]
    return run.value(), rebuild(run.result, handed_out(parts))
