"""Tiny arrays that are stacked from numbers, such as the state of an ODE, are kept as those numbers.

Then stacking and indexing cost nothing, and all the arithmetic between them is one run of scalar code.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ....ops.arithmetic import add
from ....ops.indexing import getitem, scatter
from ....ops.reductions import total
from ....ops.shape import broadcast_to, concatenate, reshape, transpose
from ....ops.updates import setitem
from ....program.rewrites import converted, number, reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Shape, Step
from ..kernels.ir import TYPES
from ..operations import PACK, is_basic, role
from .building import sliced

MAX_UNPACKED = 8  # entries

RULES: Rewrites[Step] = Rewrites()


def _packed(program: Program, entries: Sequence[Step], like: Step) -> Step:
    entries = [
        x if x.dtype == like.dtype and not x.weak else converted(program, x, like.dtype) for x in entries
    ]
    if not like.shape:
        return entries[0]
    return program.add(
        PACK, tuple(entries), {"shape": like.shape} if like.ndim > 1 else {}, like.shape, like.dtype
    )


def _entries(program: Program, x: Step) -> Sequence[Step]:
    if x.op is PACK:
        return x.args
    if not x.shape:
        return [x]
    if x.op is broadcast_to and x.args[0].size == 1:
        return [*_entries(program, x.args[0])] * x.size
    if x.size == 1:
        return [reshaped(program, x, ())]
    return [sliced(program, x, *position) for position in np.ndindex(x.shape)]


def _is_loose(x: Step) -> bool:
    """Whether its entries are at hand as numbers."""
    return x.op is PACK or x.size == 1 or number(x) is not None


def _is_tiny(step: Step) -> bool:
    return all(0 < x.size <= MAX_UNPACKED and x.dtype in TYPES for x in (step, *step.args))


@functools.cache
def _broadcast(shape: Shape, target: Shape) -> list[int]:
    positions: list[int] = (
        np.broadcast_to(np.arange(np.prod(shape, dtype=int)).reshape(shape), target).ravel().tolist()
    )
    return positions


@RULES.on(getitem, reshape, transpose, broadcast_to, concatenate, setitem)
def move_numbers(program: Program, step: Step) -> Step | None:
    """The operation itself, run on the entries' positions, says where each one goes."""
    args = step.args
    if step.op is concatenate or step.op is setitem:
        if not (step.dtype.kind == "f" and all(map(_is_loose, args[step.op is setitem :]))):
            return None
    elif args[0].op is not PACK:
        return None
    if not (_is_tiny(step) and is_basic(step.params.get("index", ()))):
        return None
    entries: list[Step] = []
    positions = []
    for arg in args:
        positions.append(np.arange(len(entries), len(entries) + arg.size).reshape(arg.shape))
        entries += _entries(program, arg)
    return _packed(program, [entries[i] for i in step.op.forward(*positions, **step.params).flat], step)


@RULES.on(scatter)
def scatter_numbers(program: Program, step: Step) -> Step | None:
    indices = step.params["indices"]
    if not (
        step.dtype.kind == "f"
        and _is_tiny(step)
        and all(map(_is_loose, step.args))
        and all(map(is_basic, indices))
    ):
        return None
    positions, sums = np.arange(step.size).reshape(step.shape), dict[int, Step]()
    for piece, index in zip(step.args, indices):
        places, entries = positions[index], _entries(program, piece)
        for place, i in zip(places.ravel().tolist(), _broadcast(piece.shape, places.shape)):
            sums[place] = _sum(program, [sums[place], entries[i]], step) if place in sums else entries[i]
    zero = program.constant(step.dtype.type(0))
    return _packed(program, [sums.get(place, zero) for place in range(step.size)], step)


def _sum(program: Program, terms: Sequence[Step], like: Step) -> Step:
    return functools.reduce(lambda x, y: program.add(add, (x, y), {}, (), like.dtype), terms)


@RULES.on("elementwise")
def map_numbers(program: Program, step: Step) -> Step | None:
    if not (
        step.shape and any(arg.op is PACK for arg in step.args) and _is_tiny(step) and role(step) == "map"
    ):
        return None
    columns = []
    for arg in step.args:
        entries = _entries(program, arg)
        columns.append([entries[i] for i in _broadcast(arg.shape, step.shape)])
    return _packed(
        program, [program.add(step.op, row, step.params, (), step.dtype) for row in zip(*columns)], step
    )


@RULES.on(total)
def sum_numbers(program: Program, step: Step) -> Step | None:
    x, axis = step.args[0], step.params["axis"]
    if x.op is not PACK or x.dtype.kind != "f":
        return None
    rows = np.moveaxis(np.arange(x.size).reshape(x.shape), axis, range(-len(axis), 0)).reshape(step.size, -1)
    return _packed(program, [_sum(program, [x.args[i] for i in row], step) for row in rows], step)
