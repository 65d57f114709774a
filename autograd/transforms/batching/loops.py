"""A batch of loops is a loop over batches."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...mode import MODE
from ...ops import Value
from ...ops.shape import cast
from ...program.steps import Step
from ..loop import SCAN, loop, unrolled
from ..staging import is_tracked, plain
from .general import Batch, Results, rule, run_batched, stacked


@rule(SCAN)
def _scan(step: Step, size: int, *args: Value) -> Value:
    """A carry is a Batch from the start if any round would make it one."""
    body = step.params["body"]
    source, n, m = body.source, body.carries, body.carries + body.xs
    batched = {place for place, x in zip(source.inputs, args) if type(x) is Batch}
    while True:
        reached = source.depending_on(batched)
        more = {old for old, new in zip(source.inputs[:n], source.outputs) if new in reached and not old.weak}
        if more <= batched:
            break
        batched |= more
    flags = [place in batched for place in source.inputs[:m]]

    def one_round(carries: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        values = [Batch(x) if flag else x for x, flag in zip((*carries, *rows), flags)]
        out = run_batched(source, [*values, *args[m:]], size)
        flags[m:] = [type(y) is Batch for y in out[n:]]
        carries = [stacked(x, size) if flag else x for x, flag in zip(out[:n], flags)]
        return carries, [y.value if type(y) is Batch else y for y in out[n:]]

    init = [stacked(x, size) if flag else x for x, flag in zip(args[:n], flags)]
    xs = [np.swapaxes(x.value, 0, 1) if type(x) is Batch else x for x in args[n:m]]
    # A graph that is kept has plain steps, which pictures and formulas can read.
    run = unrolled if not MODE.get().tracer and any(map(is_tracked, map(_value, args))) else loop
    carries, ys = run(one_round, init, xs, step.params["length"], step.params["reverse"])
    carries = [Batch(x) if flag else _strong(x) for x, flag in zip(carries, flags)]
    return Results(
        [*carries, *[Batch(np.swapaxes(y, 0, 1)) if flag else y for y, flag in zip(ys, flags[m:])]]
    )


def _value(x: Value) -> Value:
    return x.value if type(x) is Batch else x


def _strong(x: Value) -> Value:
    """As the field of a record is: never one of Python's numbers."""
    return cast(x, np.asarray(plain(x)).dtype) if not np.ndim(x) else x
