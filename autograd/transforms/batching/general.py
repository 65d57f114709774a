"""Most operations need no rule of their own: their declaration says enough. The rest are run in a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ...ops import Op, Value
from ...ops.arithmetic import constant
from ...ops.results import field, is_record, pack, unpack, whole_field
from ...ops.shape import broadcast_to, reshaped
from ...program.nested import Subprogram, carry_out
from ...program.steps import CALL, Step
from ...safety.hosts import Host
from ...safety.state import peek
from ..staging import Kind, stage


class Batch:
    """A value for each example, along the first axis. What is not a Batch is the same for all."""

    __slots__ = ("shape", "value")

    def __init__(self, value: Value) -> None:
        self.value, self.shape = value, value.shape[1:]


class Results(tuple[Value, ...]):
    """Of a step with several, some of which are Batches."""


Rule = Callable[..., Value]  # from (step, size, *args) to the value for all examples, or None for a loop
RULES: dict[Op, Rule] = {}


@np.errstate(all="ignore")  # the steps of a backward pass are among them
def run_batched(program: Subprogram, values: Sequence[Value], size: int) -> list[Value]:
    return program.run(values, functools.partial(_apply, size))


def stacked(x: Value, size: int) -> Value:
    """`x` for each example."""
    return x.value if type(x) is Batch else broadcast_to(x, shape=(size, *np.shape(x)))


def _apply(size: int, step: Step, args: list[Value]) -> Value:
    op = step.op
    if type(args[0] if args else None) is Results:
        if op in (field, whole_field):
            return args[0][int(step.params["name"][1:])]
        return Results(_apply(size, step, [x]) for x in args[0])  # its gradient is stopped
    if op is not CALL and Batch not in map(type, args):
        return carry_out(step, args)
    if op is constant:
        return Batch(peek(args[0].value))
    out = RULES.get(op, by_declaration)(step, size, *args)
    if out is None:
        out = _one_by_one(step, size, args)
    if type(out) is Results:
        return out
    return Results(map(Batch, unpack(out))) if is_record(out) else Batch(out)


def rule(*ops: Op) -> Callable[[Rule], Rule]:
    def declare(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return declare


def shape_of(x: Value) -> tuple[int, ...]:
    """Of one example."""
    return x.shape if type(x) is Batch else np.shape(x)


def aligned(x: Value, ndim: int) -> Value:
    """`x`, such that it broadcasts against a batch of values with `ndim` axes."""
    if type(x) is not Batch:
        return x
    return reshaped(x.value, (len(x.value), *[1] * (ndim - len(x.shape)), *x.shape))


def by_declaration(step: Step, size: int, *args: Value) -> Value:
    op, params, ndims = step.op, step.params, [len(shape_of(x)) for x in args]
    is_ufunc = isinstance(op.forward, np.ufunc) and op.forward.signature is None
    if cores := (0,) * len(args) if op.kind == "elementwise" or is_ufunc else op.core_ndims:
        leading = max([ndim - core for ndim, core in zip(ndims, cores)])
        return op.record(*[aligned(x, leading + core) for x, core in zip(args, cores)], **params)
    axis, ndim = params.get("axis"), max(ndims)
    if type(op) is not Op:  # a user's primitive, whose settings may mean anything
        return None
    if axis is not None and "shape" not in params and set(ndims) <= {0, ndim}:
        moved = tuple([i % ndim + 1 for i in axis]) if type(axis) is tuple else axis % ndim + 1
        values = [aligned(Batch(stacked(x, size)), ndim) for x in args]
        return op.record(*values, **params | {"axis": moved})
    return _by_parts(step, size, args) if op.composite else None


def _by_parts(step: Step, size: int, args: Sequence[Value]) -> Value:
    examples = [np.zeros(x.shape, x.dtype)[()] for x in step.args]
    examples = [x.item() if arg.weak else x for x, arg in zip(examples, step.args)]
    parts = stage(functools.partial(step.op.forward, **step.params), examples, [Kind()] * len(args))
    return stacked(run_batched(parts.program, args, size)[0], size)


def _one_by_one(step: Step, size: int, args: Sequence[Value]) -> Value:
    outs = [carry_out(step, [x.value[i] if type(x) is Batch else x for x in args]) for i in range(size)]
    if is_record(step):
        return Results(Batch(np.stack(parts)) for parts in zip(*map(unpack, outs))) if size else _empty(step)
    return np.stack(outs) if size else _empty(step)


def _empty(step: Step) -> Value:
    if not is_record(step):
        return np.zeros((0, *step.shape), step.dtype)
    return Results(Batch(np.zeros(0, step.dtype[name])) for name in step.dtype.names or ())


@rule(CALL)
def _call(step: Step, size: int, *args: Value) -> Value:
    """The loop is inside one call, so that it is one step under `jit`."""
    if not size:
        return None
    host = Host(functools.partial(_call_each, step.value, size, [type(x) is Batch for x in args]))
    return host(*[x.value if type(x) is Batch else x for x in args])


def _call_each(function: Callable[..., Value], size: int, batched: list[bool], *args: Value) -> Value:
    outs = [function(*[x[i] if each else x for x, each in zip(args, batched)]) for i in range(size)]
    if is_record(outs[0]):
        return pack([np.stack(parts) for parts in zip(*map(unpack, outs))])
    return np.stack(outs)
