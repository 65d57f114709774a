"""Pooling, as elementwise loops over shifted views of the image."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from ....ops import Params
from ....ops.arithmetic import add
from ....ops.functions import maximum
from ....ops.logic import bitwise_or, equal, less, where
from ....ops.pooling import max_pool, max_unpool, pool_argmax, pool_take, sum_pool, sum_unpool
from ....ops.reductions import amax, total
from ....ops.shape import broadcast_to, truncate
from ....ops.windows import Padding, Sizes
from ....program.rewrites import converted, reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Step
from ..kernels.ir import BOOL, F32
from .building import mapped, reduced, sliced, windowed
from .images import ALL, channels_first, channels_last, has_kernels, padded, scattered

MAX_UNROLLED_TAPS = 32  # places in a window, up to which each is an operand of one loop

RULES: Rewrites[Step] = Rewrites()


def _taps(counts: Sizes, params: Params) -> list[tuple[slice, ...]]:
    """For each place in the window, row by row, the entries of the padded image that it passes over."""
    axes = [
        [slice(i * d, i * d + (n - 1) * s + 1, s) for i in range(k)]
        for n, k, s, d in zip(counts, params["kernel"], params["stride"], params["dilation"])
    ]
    return [(ALL, *place) for place in itertools.product(*axes)]


def _tapped(program: Program, step: Step, fill: float) -> list[Step]:
    x = padded(program, channels_last(program, step.args[0]), step.params["padding"], fill)
    return [sliced(program, x, *index) for index in _taps(step.shape[2:], step.params)]


def _unrolls(step: Step) -> bool:
    return has_kernels(step) and math.prod(step.params["kernel"]) <= MAX_UNROLLED_TAPS


@RULES.on(sum_pool, max_pool)
def pooling_as_a_loop(program: Program, step: Step) -> Step | None:
    fill, combine, reduction = (0, add, total) if step.op is sum_pool else (-math.inf, maximum, amax)
    if _unrolls(step):
        taps = _tapped(program, step, fill)
        return channels_first(program, functools.reduce(functools.partial(mapped, program, combine), taps))
    if not has_kernels(step):
        return None
    x = padded(program, channels_last(program, step.args[0]), step.params["padding"], fill)
    rank = step.ndim - 2
    places = zip(itertools.count(1), step.params["stride"], step.shape[2:])
    taps_of = zip(itertools.count(1), step.params["dilation"], step.params["kernel"])
    windows = windowed(program, x, (0, 1, x.shape[0]), *places, *taps_of, (rank + 1, 1, x.shape[-1]))
    return channels_first(program, reduced(program, reduction, windows, tuple(range(rank + 1, 2 * rank + 1))))


@RULES.on(pool_argmax)
def first_place_of_the_maximum(program: Program, step: Step) -> Step | None:
    """The places are kept as floats, which is how `_places` finds them."""
    if not _unrolls(step):
        return None
    top, padding = channels_last(program, step.args[1]), step.params["padding"]
    inside = np.pad(np.ones((1, *step.args[0].shape[2:], 1), bool), ((0, 0), *padding, (0, 0)))
    found = program.constant(top.dtype.type(math.prod(step.params["kernel"])))
    places = zip(_tapped(program, step, -math.inf), _taps(step.shape[2:], step.params))
    for place, (tap, index) in reversed(list(enumerate(places))):
        missed, number = mapped(program, less, tap, top, dtype=BOOL), program.constant(top.dtype.type(place))
        if not inside[index].all():
            missed = mapped(program, bitwise_or, missed, program.constant(~inside[index]))
        found = mapped(program, where, missed, found, number)
    return program.add(
        truncate, (channels_first(program, found),), {"dtype": step.dtype}, step.shape, step.dtype
    )


def _places(program: Program, places: Step) -> Step:
    return channels_last(
        program, places.args[0] if places.op is truncate else converted(program, places, F32)
    )


def _is_at(program: Program, places: Step, numbers: ArrayLike) -> Step:
    return mapped(program, equal, places, program.constant(np.asarray(numbers, places.dtype)), dtype=BOOL)


@RULES.on(pool_take)
def take_as_choices(program: Program, step: Step) -> Step | None:
    if not _unrolls(step):
        return None
    places, found = _places(program, step.args[1]), program.constant(step.dtype.type(0))
    for place, tap in enumerate(_tapped(program, step, 0)):
        found = mapped(program, where, _is_at(program, places, place), tap, found)
    return channels_first(program, found)


@RULES.on(sum_unpool, max_unpool)
def unpooling_as_a_loop(program: Program, step: Step) -> Step | None:
    params, counts = step.params, step.args[0].shape[2:]
    kernel, padding = params["kernel"], params["padding"]
    tiles = tuple(kernel) == tuple(params["stride"]) and set(params["dilation"]) == {1}
    if not (has_kernels(step) if tiles else _unrolls(step)):
        return None
    y, zero = channels_last(program, step.args[0]), program.constant(step.dtype.type(0))
    places = _places(program, step.args[1]) if step.op is max_unpool else None
    examples, channels = y.shape[0], y.shape[-1]
    if tiles:  # each entry of the image is in one window

        def interleaved(outer: Sizes, inner: Sizes) -> Sizes:
            return tuple(itertools.chain(*zip(outer, inner)))

        ones, whole = (1,) * len(kernel), (examples, *interleaved(counts, kernel), channels)
        y = reshaped(program, y, (examples, *interleaved(counts, ones), channels))
        if places:
            numbers = np.arange(math.prod(kernel)).reshape(*interleaved(ones, kernel), 1)
            chosen = _is_at(program, reshaped(program, places, y.shape), numbers)
            y = mapped(program, where, chosen, y, zero)
        y = program.add(broadcast_to, (y,), {"shape": whole}, whole, y.dtype)
        x = reshaped(program, y, (examples, *[n * k for n, k in zip(counts, kernel)], channels))
    else:
        taps = _taps(counts, params)
        pieces = [
            mapped(program, where, _is_at(program, places, i), y, zero) if places else y
            for i in range(len(taps))
        ]
        x = scattered(program, pieces, taps, (examples, *[span.stop for span in taps[-1][1:]], channels))
    rest: Padding = tuple((-a, n + a - have) for n, have, (a, _) in zip(step.shape[2:], x.shape[1:], padding))
    return channels_first(program, padded(program, x, rest))
