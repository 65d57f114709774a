"""Tasks for a loop, whose body is lowered once and finds its rows through pointers that move each round."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ....program.steps import Step
from ..memory import ALIGNMENT, Buffer, Loop, Pointer, Task, View, overwritable
from ..operations import LoopBody, with_own_memory

if TYPE_CHECKING:
    from .lowering import Lowering


def _pair(like: Step) -> View:
    """Two rows, each on cache lines of its own."""
    per_line = ALIGNMENT // like.dtype.itemsize
    row = View.whole(like.shape, like.dtype)
    both = View.whole((2, -(-like.size // per_line) * per_line), like.dtype)
    return replace(both, shape=(2, *like.shape), strides=(both.strides[0], *row.strides))


def lower_loop(lowering: Lowering, step: Step) -> None:
    body: LoopBody = step.params["body"]
    n, inner, pointers = body.length, lowering.nested(in_tile=False), dict[Buffer, Pointer]()
    given = [lowering.view(arg) for arg in step.args]

    def moving(rows: View, mask: int = -1) -> View:
        """The row whose number is that of the round, masked."""
        first = rows.indexed([0])
        buffer = Buffer(first.size * rows.dtype.itemsize, next(lowering.free_bases))
        pointers[buffer] = Pointer(buffer, first, rows.strides[0] * rows.dtype.itemsize, mask)
        return replace(first, buffer=buffer, offset=0)

    def in_order(rows: View) -> View:
        return rows.indexed([slice(None, None, -1)]) if body.reverse else rows

    carried, rows_end = body.inputs[: body.carries], body.carries + body.xs
    wanted = {i: result for i, result in step.value.items() if result in lowering.roles}
    ys = [body.outputs[i] for i in wanted if i >= body.carries]
    stacked = [y for y in ys if y not in carried]
    outputs = with_own_memory(body.program, [*body.outputs[: body.carries], *stacked])
    for x, view in zip(body.inputs[body.carries : rows_end], given[body.carries :]):
        inner.views[x] = moving(in_order(view))
    for x, view in zip(body.inputs[rows_end:], given[rows_end:]):
        inner.views[x] = view
        inner.invariant.add(view.buffer)
    stacks = {y: View.whole((n, *y.shape), y.dtype) for y in stacked}
    for y, out in zip(stacked, outputs[body.carries :]):
        inner.views[out] = moving(in_order(stacks[y]))

    # A carry whose every value is wanted moves down its stack. Another goes back and forth between two rows.
    homes = []
    for old, new in zip(carried, outputs):
        if old in ys:
            home = in_order(View.whole((n + 1, *old.shape), old.dtype))
            stacks[old] = in_order(home.indexed([slice(n)]))
            inner.views[old], inner.views[new] = moving(home), moving(home.indexed([slice(1, None)]))
        else:
            home = _pair(old)
            inner.views[old], inner.views[new] = (
                moving(home, 1),
                moving(home.indexed([slice(None, None, -1)]), 1),
            )
        homes.append(home)
    inner.program(
        body.program.needed_for(outputs),
        outputs,
        max((x.shape for x in carried if x.ndim > 1), default=(0,))[0],
    )

    finals, updates = [], [(inner.views[new], inner.views[old]) for old, new in zip(carried, outputs)]
    for old, home, first, (after, before), in_place in zip(
        carried, homes, given, updates, overwritable(inner.tasks, updates)
    ):
        lowering.copy(first, home.indexed([0]))
        if in_place and old not in stacks:  # one row is enough
            del pointers[after.buffer]
            pointers[before.buffer] = pointers[before.buffer]._replace(step=0)
            after.buffer.base = before.buffer.base
        finals.append(home.indexed([n if old in stacks else 0 if in_place else n % 2]))

    for i, result in wanted.items():
        lowering.views[result] = finals[i] if i < body.carries else stacks[body.outputs[i]]
    work = n * sum(task.work + 10 for task in inner.tasks)
    loop = Loop(n, list(pointers.values()), inner.tasks)
    lowering.tasks.append(Task(given + inner.hoisted, [*homes, *stacks.values()], work=work, loop=loop))
