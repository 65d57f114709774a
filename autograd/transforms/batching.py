"""Runs a program for many examples at once, by turning each step into one step on all of them.

Most operations need no rule of their own: their declaration says enough. The rest are run in a loop.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops import Op, Value
from ..ops.arithmetic import constant
from ..ops.indexing import ARRAY, Index, getitem, scatter
from ..ops.linalg import linear, matmul
from ..ops.matrices import slogdet
from ..ops.results import field, is_record, pack, unpack, whole_field
from ..ops.selection import argmax, argmin
from ..ops.shape import broadcast_to, cast, full_like, permuted, reshape, reshaped, transpose
from ..ops.updates import setitem
from ..program.nested import Subprogram, carry_out
from ..program.steps import CALL, Step
from ..safety.hosts import Host
from ..safety.state import peek
from .loop import SCAN, loop
from .staging import plain


class Batch:
    """A value for each example, along the first axis. What is not a Batch is the same for all."""

    __slots__ = ("shape", "value")

    def __init__(self, value: Value) -> None:
        self.value, self.shape = value, value.shape[1:]


class Results(tuple[Value, ...]):
    """Of a step with several, some of which are Batches."""


Rule = Callable[..., Value]  # from (step, size, *args) to the value for all examples, or None for a loop
RULES: dict[Op, Rule] = {}
_AXIS_SETTINGS = {"axis", "keepdims", "stable"}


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
    out = RULES.get(op, _by_declaration)(step, size, *args)
    if out is None:
        out = _one_by_one(step, size, args)
    if type(out) is Results:
        return out
    return Results(map(Batch, unpack(out))) if is_record(out) else Batch(out)


def _rule(*ops: Op) -> Callable[[Rule], Rule]:
    def declare(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return declare


def _shape(x: Value) -> tuple[int, ...]:
    """Of one example."""
    return x.shape if type(x) is Batch else np.shape(x)


def _aligned(x: Value, ndim: int) -> Value:
    """`x`, such that it broadcasts against a batch of values with `ndim` axes."""
    if type(x) is not Batch:
        return x
    return reshaped(x.value, (len(x.value), *[1] * (ndim - len(x.shape)), *x.shape))


def _by_declaration(step: Step, size: int, *args: Value) -> Value:
    op, params, ndims = step.op, step.params, [len(_shape(x)) for x in args]
    is_ufunc = isinstance(op.forward, np.ufunc) and op.forward.signature is None
    if cores := (0,) * len(args) if op.kind == "elementwise" or is_ufunc else op.core_ndims:
        leading = max([ndim - core for ndim, core in zip(ndims, cores)])
        return op.record(*[_aligned(x, leading + core) for x, core in zip(args, cores)], **params)
    axis, ndim = params.get("axis"), max(ndims)
    if type(op) is not Op or axis is None or params.keys() - _AXIS_SETTINGS or set(ndims) - {0, ndim}:
        return None
    moved = tuple([i % ndim + 1 for i in axis]) if type(axis) is tuple else axis % ndim + 1
    values = [_aligned(Batch(stacked(x, size)), ndim) for x in args]
    return op.record(*values, **params | {"axis": moved})


def _one_by_one(step: Step, size: int, args: Sequence[Value]) -> Value:
    outs = [carry_out(step, [x.value[i] if type(x) is Batch else x for x in args]) for i in range(size)]
    if is_record(step):
        return Results(Batch(np.stack(parts)) for parts in zip(*map(unpack, outs))) if size else _empty(step)
    return np.stack(outs) if size else _empty(step)


def _empty(step: Step) -> Value:
    if not is_record(step):
        return np.zeros((0, *step.shape), step.dtype)
    return Results(Batch(np.zeros(0, step.dtype[name])) for name in step.dtype.names or ())


@_rule(CALL)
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


# Shapes


@_rule(reshape)
def _reshape(step: Step, size: int, x: Batch) -> Value:
    return reshaped(x.value, (size, *step.shape))


@_rule(transpose)
def _transpose(step: Step, size: int, x: Batch) -> Value:
    return permuted(x.value, [0, *[axis + 1 for axis in step.params["axes"]]])


@_rule(broadcast_to, full_like)
def _filled(step: Step, size: int, x: Batch) -> Value:
    return step.op(_aligned(x, step.ndim), **step.params | {"shape": (size, *step.shape)})


@_rule(argmax, argmin)
def _position(step: Step, size: int, x: Batch) -> Value:
    if step.params["axis"] is not None and x.shape:
        return _by_declaration(step, size, x)
    flat = reshaped(x.value, (size, math.prod(x.shape)))
    return reshaped(step.op(flat, axis=1, keepdims=False), (size, *step.shape))


@_rule(slogdet)
def _sign_and_logarithm(step: Step, size: int, x: Batch) -> Value:
    return np.swapaxes(slogdet(x.value), 0, 1)


# Products


def _product(size: int, a: Value, b: Value) -> Value:
    """`a @ b`, as one product of two matrices if only one of them is a Batch."""
    left, right = _shape(a), _shape(b)
    if type(b) is not Batch and len(right) <= 2:
        rows = reshaped(a.value, (size * math.prod(left[:-1]), left[-1]))
        return reshaped(matmul(rows, b), (size, *left[:-1], *right[1:]))
    if type(a) is not Batch and len(left) <= 2:  # turned round, it is the case above
        out = _product(size, Batch(b.value.mT) if right[1:] else b, a.T)
        return out.mT if left[1:] and right[1:] else out
    if len(left) == len(right) == 1:
        return (a.value * b.value).sum(-1, np.result_type(a.value.dtype, b.value.dtype))
    ndim = max(len(left), len(right))
    if len(right) == 1:
        b = Batch(b.value[..., None]) if type(b) is Batch else b[..., None]
    a, b = _aligned(a, ndim), _aligned(b, ndim)
    out = a * b if left[-1] == 1 else matmul(a, b)  # an outer product adds nothing up
    shape = (*out.shape[:-2], *left[-2:-1], *right[1:][-1:])
    return reshaped(out, shape)


@_rule(matmul)
def _matmul(step: Step, size: int, a: Value, b: Value) -> Value:
    return _product(size, a, b)


@_rule(linear)
def _linear(step: Step, size: int, x: Value, W: Value, b: Value) -> Value:
    turned = Batch(W.value.mT) if type(W) is Batch else W.T
    z = Batch(_product(size, x, turned)) if Batch in (type(x), type(W)) else matmul(x, turned)
    return _aligned(z, step.ndim) + _aligned(b, step.ndim)


# Indexing


class _Key:
    """One example's index into an array of `ndim` axes, as an index for all examples.

    NumPy puts the axes of the index arrays where they stand if they stand together, and else first. So what
    the new index picks has the batch's axis, and one example's, in the order `axes`.
    """

    def __init__(self, index: Index, arrays: Sequence[Value], ndim: int, size: int, of_batch: bool) -> None:
        supply, parts, self.arrays = iter(arrays), list[Any](), list[Value]()
        for part in index:
            given = [next(supply)] if part is ARRAY else []
            if given and type(given[0]) is np.ndarray and given[0].dtype == bool:
                given = list(given[0].nonzero())
            parts += [ARRAY] * len(given) or [part]
            self.arrays += given
        spare = ndim - sum([part is not None and part is not ... for part in parts])
        widths = [spare if part is ... else int(part is None or type(part) is slice) for part in parts]
        places = [
            i for i, part in enumerate(parts) if not (part is None or part is ... or type(part) is slice)
        ]
        together = not self.arrays or places[-1] - places[0] < len(places)
        picked = max([len(_shape(x)) for x in self.arrays], default=0)
        before = sum(widths[: places[0]]) if self.arrays and together else 0
        self.ndim = picked + sum(widths) + (0 if any(part is ... for part in parts) else spare)

        own = list(range(1, self.ndim + 1))
        leading, from_arrays, rest = own[:before], own[before : before + picked], own[before + picked :]
        if Batch not in map(type, self.arrays):
            self.index = (slice(None), *parts)
            self.axes = [0, *own] if together else [*from_arrays, 0, *rest]
        elif of_batch:
            self.index, self.axes = (ARRAY, *parts), [0, *from_arrays, *leading, *rest]
            self.arrays.insert(0, Batch(np.arange(size)))
        else:
            self.index, self.axes = tuple(parts), [*leading, 0, *from_arrays, *rest]
        self.arrays = [_aligned(x, picked) for x in self.arrays]

    def arranged(self, x: Value) -> Value:
        """What each example puts at its index, laid out as the new index takes it."""
        if type(x) is not Batch and not np.ndim(x):
            return x
        return permuted(_aligned(x if type(x) is Batch else Batch(x[None]), self.ndim), self.axes)


def _has_unknown_count(indices: Sequence[Index], arrays: Sequence[Value]) -> bool:
    """Whether there is a mask that cannot be turned into positions."""
    values = [x.value if type(x) is Batch else x for x in arrays]
    if any(
        value.dtype == bool and not (type(x) is np.ndarray and x.ndim) for x, value in zip(arrays, values)
    ):
        return True
    return any(isinstance(part, bool | np.bool_) for index in indices for part in index)


@_rule(getitem)
def _getitem(step: Step, size: int, x: Value, *arrays: Value) -> Value:
    if _has_unknown_count([index := step.params["index"]], arrays):
        return None
    key = _Key(index, arrays, len(_shape(x)), size, type(x) is Batch)
    picked = getitem(x.value if type(x) is Batch else x, *key.arrays, index=key.index)
    return permuted(picked, np.argsort(key.axes).tolist())


@_rule(setitem)
def _setitem(step: Step, size: int, x: Value, value: Value, *arrays: Value) -> Value:
    if _has_unknown_count([index := step.params["index"]], arrays):
        return None
    key = _Key(index, arrays, step.ndim, size, True)
    return setitem(stacked(x, size), key.arranged(value), *key.arrays, index=key.index)


@_rule(scatter)
def _scatter(step: Step, size: int, *args: Value) -> Value:
    indices = step.params["indices"]
    if _has_unknown_count(indices, args[len(indices) :]):
        return None
    supply = iter(args[len(indices) :])
    keys = [_Key(i, [next(supply) for part in i if part is ARRAY], step.ndim, size, True) for i in indices]
    pieces = [key.arranged(piece) for key, piece in zip(keys, args)]
    arrays = [x for key in keys for x in key.arrays]
    return scatter(*pieces, *arrays, indices=tuple([key.index for key in keys]), shape=(size, *step.shape))


# Loops


@_rule(SCAN)
def _scan(step: Step, size: int, *args: Value) -> Value:
    """A loop over batches. A carry is a Batch from the start if any round would make it one."""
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
    carries, ys = loop(one_round, init, xs, step.params["length"], step.params["reverse"])
    carries = [Batch(x) if flag else _strong(x) for x, flag in zip(carries, flags)]
    return Results(
        [*carries, *[Batch(np.swapaxes(y, 0, 1)) if flag else y for y, flag in zip(ys, flags[m:])]]
    )


def _strong(x: Value) -> Value:
    """As the field of a record is: never one of Python's numbers."""
    return cast(x, np.asarray(plain(x)).dtype) if not np.ndim(x) else x
