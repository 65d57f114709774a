"""What surrounds the recording of a step: its operands, its errors, and what it keeps alive."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..fast.blocks import HUGE as HUGE
from ..fast.writes import IN_PLACE
from ..graph import Node
from ..mode import MODE, USUAL
from ..ops import NO_PARAMS, Op, Operand, Params, Value
from ..ops.base import EVERYTHING
from ..ops.indexing import getitem
from ..ops.results import field
from ..ops.shape import refuse_other_class
from ..ops.updates import setitem
from ..ops.views import VIEWS, link
from ..values import NUMBERS, Array, Form, as_value
from ..values import SMALL as SMALL
from .cells import leaf
from .errors import explain
from .passes import Shortcut
from .shortcuts import SHORTCUTS
from .state import Stateful
from .trails import ORIGINS, Trail

if TYPE_CHECKING:
    from ..tensor import Tensor

Apply = Callable[[Op, Sequence[object], Params], "Tensor"]

# Results that need no gradient keep a short history, for pictures and formulas. It is cut at this many
# nodes, so that a running total does not grow for ever.
HISTORY = 300
GRAPH_COST = HISTORY // 3  # what a graph with gradients counts for, as it may keep much more alive
GRAPH_COST_IN_MASK = HISTORY // 16  # less, since one mask may join many comparisons
WORTH_SHOWING = 4096  # entries: for pictures, a value up to this size is saved even if no rule needs it
SMALL_WRITTEN = 64  # entries: each version of a larger array that is filled bit by bit is let go
WRITES = (setitem, IN_PLACE)
FOLLOWED_UP = frozenset({*VIEWS, *ORIGINS, field})


def operands(op: Op, args: Sequence[Value]) -> tuple[list[Array], tuple[Node, ...], bool]:
    """The values and nodes of `args` as they are now, and whether the result requires a gradient."""
    mode = MODE.get()
    values, inputs, requires_grad = [], [], False
    for arg in args:
        if isinstance(arg, Stateful):
            cell = arg.cell
            node = cell.node if mode is USUAL and cell.source is None else cell.current()
            value = cell.held
            if node.requires_grad:
                requires_grad = True
        elif type(arg) in NUMBERS:
            value, node = arg, Node(arg, False, None, (), NO_PARAMS)
        else:  # copied, because its owner may write to it before the backward pass
            copy = mode.recording or op.kind == "move"
            if type(arg) is not np.ndarray:
                refuse_other_class(arg)
            value = arg.copy("K") if isinstance(arg, Operand) else as_value(arg, None, copy)
            node = leaf(value, False, arg if type(arg).__weakrefoffset__ else None)
        values.append(value)
        inputs.append(node)
    return values, tuple(inputs), requires_grad and op.differentiable and mode.recording


class _Remembered(Node):
    __slots__ = ("history",)
    history: int  # about how many nodes it keeps alive


def constant(value: Array, op: Op, inputs: tuple[Node, ...], params: Params) -> Node:
    """The node of a result that needs no gradient."""
    is_mask = value.dtype.kind == "b" and op.kind == "elementwise"
    history = 0
    for source in inputs:
        if source.requires_grad:
            history += GRAPH_COST_IN_MASK if is_mask else GRAPH_COST
        else:
            history += source.history + 1 if type(source) is _Remembered else 1
    longest = HISTORY if op.kind == "elementwise" or not op.differentiable else GRAPH_COST - 1
    if not MODE.get().recording or history > longest:
        return Node(value, False, None, (), NO_PARAMS)
    node = _Remembered(value, False, op, inputs, params)
    node.history = history
    return node


def guarded(apply: Apply) -> Apply:
    @functools.wraps(apply)
    def step(op: Op, args: Sequence[Value], params: Params) -> Tensor:
        out, trailing = None, False
        for arg in args:
            if isinstance(arg, Stateful) and arg.cell.trail is not None:
                trailing = True
        if trailing and op in SHORTCUTS:
            out = _by_shortcut(op, args, params)
        if out is None:
            try:
                out = apply(op, args, params)
            except (ValueError, IndexError) as error:
                raise explain(error, op, args, operands(op, args)[1], params) from error.__cause__
            if trailing:
                out.cell.trail = Trail.continued(op, args, params, out)
        if op in FOLLOWED_UP:
            follow_up(out, op, args, params)
        node = out.cell.node
        if node.value.size > SMALL or op in WRITES or (node.saved and type(node.inputs[0].value) is Form):
            release_unneeded(out, node, op)
        if MODE.get() is not USUAL and (watcher := MODE.get().watcher):
            values, inputs, _ = operands(op, args)
            watcher.forward(node, op, inputs, out.cell.held, values)
        return out

    return step


def _by_shortcut(op: Op, args: Sequence[Value], params: Params) -> Tensor | None:
    """The step as it was written, with the value and the gradient of a stabler formula, if there is one."""
    for shortcut in SHORTCUTS[op]:
        if found := shortcut(*args):
            stable, args, skipped = found
            values, inputs, requires_grad = operands(op, args)
            value = stable.cell.held
            if requires_grad:
                return stable.of(value, Shortcut(value, op, inputs, params, values, stable.node, skipped))
            return stable.of(value, constant(value, op, inputs, params))
    return None


def follow_up(out: Tensor, op: Op, args: Sequence[Value], params: Params) -> None:
    cell, x = out.cell, args[0]
    if op in ORIGINS:
        cell.trail = Trail.started(op, args, params, out)
    elif op is field:
        if x.dtype.itemsize > 8 * SMALL and type(x.cell.node.value) is not Form:
            x.cell.node.value = Form(x.cell.held)
    elif cell.held.shape:
        link(out, op, args, params)
        if op is getitem and cell.source and _keeps_too_much(cell.held, x.cell.node):
            cell.held = cell.node.value = cell.held.copy("K")
            cell.node.saved = cell.node.saved and (cell.held, *cell.node.saved[1:])


def _keeps_too_much(part: Array, base: Node) -> bool:
    """A saved slice would keep all of its base alive, and each version of one that is written to."""
    if type(base.value) is not Form:
        return False
    return part.size <= SMALL or (base.op is setitem and 2 * part.size <= base.value.size)


def release_unneeded(out: Tensor, node: Node, op: Op) -> None:
    """Have the node keep large values only as long as its rules need them."""
    value = out.cell.held
    filling = op in WRITES and node.inputs and 8 * getattr(node.inputs[1].value, "size", 1) < value.size
    if value.size > (SMALL_WRITTEN if filling else SMALL):
        node.value, node.owner = Form(value), weakref.ref(out)
    if (saved := node.saved) and op.saves is not EVERYTHING and not MODE.get().saving_all:
        steps = (node, *node.inputs)
        lean = [step.value if _is_burden(step) else x for step, x in zip(steps, saved)]
        if isinstance(op.saves, slice):
            lean[op.saves] = saved[op.saves]
        else:
            for source, needed in zip(node.inputs, op.saves):
                if source.requires_grad:
                    lean[needed] = saved[needed]
        node.saved = tuple(lean)


def _is_burden(node: Node) -> bool:
    return type(node.value) is Form and (node.value.size > WORTH_SHOWING or node.op in WRITES)
