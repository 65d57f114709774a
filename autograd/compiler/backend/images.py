"""Convolution and pooling, with the channels last in memory, so that vectors run along them.

A convolution is a stack of products with an overlapping view of the image, so no patch is copied.
Results are transposed back, and the loops that follow them keep their layout (see layouts.py).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ...ops import Params
from ...ops.arithmetic import add
from ...ops.convolution import conv, conv_transposed, conv_weight
from ...ops.functions import maximum
from ...ops.indexing import scatter
from ...ops.logic import equal, less, where
from ...ops.pooling import max_pool, max_unpool, pool_argmax, pool_take, sum_pool, sum_unpool
from ...ops.reductions import amax, total
from ...ops.shape import broadcast_to, concatenate, transpose, truncate
from ...ops.windows import Padding, Sizes, output_size
from ...program.rewrites import converted, reshaped
from ...program.rewriting import Rewrites
from ...program.steps import Program, Step
from .algebra import contracted
from .building import last_two_swapped, mapped, permuted, reduced, sliced, windowed
from .ir import BOOL, F32, F64
from .operations import STORED

MAX_UNROLLED_TAPS = 32  # places in a pooling window, up to which each is an operand of one loop
ALL = slice(None)

RULES: Rewrites[Step] = Rewrites()


def _fits(step: Step) -> bool:
    if "kernel" in step.params:  # pooling, which NumPy carries out even where the shapes do not agree
        window = {"size": step.args[0].shape[2:], **step.params}
        if output_size(**window) != (step.args[0] if "size" in step.params else step).shape[2:]:
            return False
    return step.args[0].dtype in (F32, F64) and all(x.size for x in (step, *step.args))


def _stored(program: Program, x: Step, axes: Sizes) -> Step:
    """`x` transposed in memory."""
    x = permuted(program, x, axes)
    return program.add(STORED, (x,), {}, x.shape, x.dtype) if x.op is transpose else x


def _channels_last(program: Program, x: Step) -> Step:
    return _stored(program, x, (0, *range(2, x.ndim), 1))


def _channels_first(program: Program, x: Step) -> Step:
    return permuted(program, x, (0, x.ndim - 1, *range(1, x.ndim - 1)))


def _filled(program: Program, fill: float, shape: Sizes, like: Step) -> Step:
    return program.add(
        broadcast_to, (program.constant(like.dtype.type(fill)),), {"shape": shape}, shape, like.dtype
    )


def _padded(program: Program, x: Step, padding: Sequence[tuple[int, int]], fill: float = 0) -> Step:
    """Negative padding cuts off."""
    x = sliced(
        program, x, ALL, *[slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape[1:], padding)]
    )
    for axis, widths in reversed(list(enumerate(padding, 1))):
        before, after, whole = (
            (*x.shape[:axis], n, *x.shape[axis + 1 :])
            for n in (*widths, x.shape[axis] + sum(max(n, 0) for n in widths))
        )
        if whole != x.shape:
            ends = [
                [_filled(program, fill, shape, x)] if shape[axis] > 0 else [] for shape in (before, after)
            ]
            x = program.add(concatenate, (*ends[0], x, *ends[1]), {"axis": axis}, whole, x.dtype)
    return x


def _patches(
    program: Program,
    x: Step,
    counts: Sizes,
    kernel: Sizes,
    stride: Sizes,
    dilation: Sizes,
    groups: int,
    join: bool = True,
) -> Step:
    """A view of shape (examples, *counts[:-1], groups, *kernel, counts[-1], channels in a group).

    With `join`, if the kernel's last axis runs on into the channels, they take it over, and it has length 1.
    """
    last, channels = len(counts), x.shape[-1] // groups
    places = [(axis, step, n) for axis, (step, n) in enumerate(zip(stride, counts), 1)]
    taps = [(axis, step, n) for axis, (step, n) in enumerate(zip(dilation, kernel), 1)]
    group, row = (last + 1, channels, groups), (places[-1], (last + 1, 1, channels))
    if join and groups == 1 and dilation[-1] == 1:
        x = reshaped(program, x, (*x.shape[:-2], x.shape[-2] * channels))
        group = taps[-1] = (0, 0, 1)
        row = (last, stride[-1] * channels, counts[-1]), (last, 1, kernel[-1] * channels)
    return windowed(program, x, (0, 1, x.shape[0]), *places[:-1], group, *taps, *row)


def _correlated(program: Program, patches: Step, w: Step) -> Step:
    """`w` is (groups, *kernel, channels, filters). The result has its channels last."""
    rank, (groups, *_, filters) = w.ndim - 3, w.shape
    w = reshaped(program, w, (*patches.shape[rank:-2], patches.shape[-1], filters))
    y = contracted(program, patches, w, tuple(range(rank + 1, 2 * rank + 1)))
    y = reshaped(program, y, (*y.shape[: rank + 1], *y.shape[-2:]))
    y = permuted(program, y, (*range(rank), rank + 1, rank, rank + 2))
    return reshaped(program, y, (*y.shape[: rank + 1], groups * filters))


def _by_group(program: Program, step: Step) -> Step:
    """The weights as (groups, filters, channels, *kernel)."""
    w, groups = converted(program, step.args[1], step.dtype), step.params["groups"]
    return reshaped(program, w, (groups, w.shape[0] // groups, *w.shape[1:]))


def _image(program: Program, step: Step, i: int) -> Step:
    return _channels_last(program, converted(program, step.args[i], step.dtype))


@RULES.on(conv)
def convolution_as_products(program: Program, step: Step) -> Step | None:
    if not _fits(step):
        return None
    x, w = _padded(program, _image(program, step, 0), step.params["padding"]), _by_group(program, step)
    window = [step.params[name] for name in ("stride", "dilation", "groups")]
    patches = _patches(program, x, step.shape[2:], w.shape[3:], *window)
    return _channels_first(
        program, _correlated(program, patches, _stored(program, w, (0, *range(3, w.ndim), 2, 1)))
    )


@RULES.on(conv_weight)
def weight_gradient_as_products(program: Program, step: Step) -> Step | None:
    if not _fits(step):
        return None
    x, y = _padded(program, _image(program, step, 0), step.params["padding"]), _image(program, step, 1)
    counts, kernel, groups = y.shape[1:-1], step.shape[2:], step.params["groups"]
    rank, filters = len(counts), y.shape[-1] // groups
    patches = _patches(program, x, counts, kernel, step.params["stride"], step.params["dilation"], groups)
    rows = [(axis, 1, y.shape[axis]) for axis in range(rank + 1)]
    y = windowed(
        program,
        y,
        *rows[:-1],
        (rank + 1, filters, groups),
        *[(0, 0, 1)] * rank,
        rows[-1],
        (rank + 1, 1, filters),
    )
    w = contracted(program, permuted(program, patches, last_two_swapped(patches.ndim)), y, tuple(range(rank)))
    w = reshaped(program, w, (groups, *kernel, step.shape[1], filters))
    return reshaped(program, permuted(program, w, (0, rank + 2, rank + 1, *range(1, rank + 1))), step.shape)


def _phases(
    size: int, kernel: int, stride: int, before: int, dilation: int
) -> list[tuple[slice, slice, range]]:
    """Along one axis of a transposed convolution, every `stride`th output is reached by the same taps.

    For each such set: the outputs, the taps, and the input from which each tap reaches the first output.
    """
    phases, gap = [], stride // math.gcd(stride, dilation)
    for first in range(min(stride, size)):
        if taps := [i for i in reversed(range(kernel)) if (first + before - i * dilation) % stride == 0]:
            start, spacing = (first + before - taps[0] * dilation) // stride, gap * dilation // stride
            phases.append(
                (
                    slice(first, size, stride),
                    slice(taps[0], None, -gap),
                    range(start, start + spacing * len(taps), spacing),
                )
            )
    return phases


@RULES.on(conv_transposed)
def transposed_convolution_by_phases(program: Program, step: Step) -> Step | None:
    if not _fits(step):
        return None
    y, w, size, params = _image(program, step, 0), _by_group(program, step), step.shape[2:], step.params
    w = _stored(program, w, (0, *range(3, w.ndim), 1, 2))
    befores = [before for before, _ in params["padding"]]
    axes = list(map(_phases, size, w.shape[1:-2], params["stride"], befores, params["dilation"]))
    if not all(axes):
        return None
    padding = [
        (
            max(0, *[-inputs[0] for _, _, inputs in phases]),
            max(0, *[inputs[-1] + len(range(n)[outputs]) - have for outputs, _, inputs in phases]),
        )
        for phases, n, have in zip(axes, size, y.shape[1:])
    ]
    y, pieces, indices = _padded(program, y, padding), [], []
    for phase in itertools.product(*axes):
        outputs, taps, inputs = zip(*phase)
        part = sliced(
            program, y, ALL, *[slice(span[0] + before, None) for span, (before, _) in zip(inputs, padding)]
        )
        counts, spacing = (
            tuple(len(range(n)[some]) for n, some in zip(size, outputs)),
            tuple(span.step for span in inputs),
        )
        kernel, ones = tuple(map(len, inputs)), (1,) * len(size)
        patches = _patches(program, part, counts, kernel, ones, spacing, params["groups"], join=False)
        pieces.append(_correlated(program, patches, sliced(program, w, ALL, *taps)))
        indices.append((ALL, *outputs))
    return _channels_first(
        program, _scattered(program, pieces, indices, (step.shape[0], *size, step.shape[1]))
    )


def _scattered(
    program: Program, pieces: Sequence[Step], indices: Sequence[tuple[slice, ...]], shape: Sizes
) -> Step:
    if len(pieces) == 1 and pieces[0].shape == shape:
        return pieces[0]
    return program.add(
        scatter, tuple(pieces), {"indices": tuple(indices), "shape": shape}, shape, pieces[0].dtype
    )


# Pooling


def _taps(counts: Sizes, params: Params) -> list[tuple[slice, ...]]:
    """For each place in the window, row by row, the entries of the padded image that it passes over."""
    axes = [
        [slice(i * d, i * d + (n - 1) * s + 1, s) for i in range(k)]
        for n, k, s, d in zip(counts, params["kernel"], params["stride"], params["dilation"])
    ]
    return [(ALL, *place) for place in itertools.product(*axes)]


def _tapped(program: Program, step: Step, fill: float) -> list[Step]:
    x = _padded(program, _channels_last(program, step.args[0]), step.params["padding"], fill)
    return [sliced(program, x, *index) for index in _taps(step.shape[2:], step.params)]


def _unrolls(step: Step) -> bool:
    return _fits(step) and math.prod(step.params["kernel"]) <= MAX_UNROLLED_TAPS


@RULES.on(sum_pool, max_pool)
def pooling_as_a_loop(program: Program, step: Step) -> Step | None:
    fill, combine, reduction = (0, add, total) if step.op is sum_pool else (-math.inf, maximum, amax)
    if _unrolls(step):
        taps = _tapped(program, step, fill)
        return _channels_first(program, functools.reduce(functools.partial(mapped, program, combine), taps))
    if not _fits(step):
        return None
    x, rank = (
        _padded(program, _channels_last(program, step.args[0]), step.params["padding"], fill),
        step.ndim - 2,
    )
    places = zip(itertools.count(1), step.params["stride"], step.shape[2:])
    taps_of = zip(itertools.count(1), step.params["dilation"], step.params["kernel"])
    windows = windowed(program, x, (0, 1, x.shape[0]), *places, *taps_of, (rank + 1, 1, x.shape[-1]))
    return _channels_first(
        program, reduced(program, reduction, windows, tuple(range(rank + 1, 2 * rank + 1)))
    )


@RULES.on(pool_argmax)
def first_place_of_the_maximum(program: Program, step: Step) -> Step | None:
    """The places are kept as floats, which is how `_places` finds them."""
    if not _unrolls(step):
        return None
    top, padding = _channels_last(program, step.args[1]), step.params["padding"]
    inside = np.pad(np.ones((1, *step.args[0].shape[2:], 1), bool), ((0, 0), *padding, (0, 0)))
    found = program.constant(top.dtype.type(math.prod(step.params["kernel"])))
    places = zip(_tapped(program, step, -math.inf), _taps(step.shape[2:], step.params))
    for place, (tap, index) in reversed(list(enumerate(places))):
        here = mapped(
            program,
            where,
            mapped(program, less, tap, top, dtype=BOOL),
            found,
            program.constant(top.dtype.type(place)),
        )
        found = (
            here
            if inside[index].all()
            else mapped(program, where, program.constant(inside[index]), here, found)
        )
    return program.add(
        truncate, (_channels_first(program, found),), {"dtype": step.dtype}, step.shape, step.dtype
    )


def _places(program: Program, places: Step) -> Step:
    return _channels_last(
        program, places.args[0] if places.op is truncate else converted(program, places, F32)
    )


def _is_at(program: Program, places: Step, numbers: Sequence[int] | int, shape: Sizes = ()) -> Step:
    return mapped(
        program, equal, places, program.constant(np.array(numbers, places.dtype).reshape(shape)), dtype=BOOL
    )


@RULES.on(pool_take)
def take_as_choices(program: Program, step: Step) -> Step | None:
    if not _unrolls(step):
        return None
    places, found = _places(program, step.args[1]), program.constant(step.dtype.type(0))
    for place, tap in enumerate(_tapped(program, step, 0)):
        found = mapped(program, where, _is_at(program, places, place), tap, found)
    return _channels_first(program, found)


@RULES.on(sum_unpool, max_unpool)
def unpooling_as_a_loop(program: Program, step: Step) -> Step | None:
    params, counts = step.params, step.args[0].shape[2:]
    kernel, padding = params["kernel"], params["padding"]
    tiles = tuple(kernel) == tuple(params["stride"]) and set(params["dilation"]) == {1}
    if not (_fits(step) if tiles else _unrolls(step)):
        return None
    y, zero = _channels_last(program, step.args[0]), program.constant(step.dtype.type(0))
    places = _places(program, step.args[1]) if step.op is max_unpool else None
    examples, channels = y.shape[0], y.shape[-1]
    if tiles:  # each entry of the image is in one window

        def interleaved(outer: Sizes, inner: Sizes) -> Sizes:
            return tuple(itertools.chain(*zip(outer, inner)))

        ones, whole = (1,) * len(kernel), (examples, *interleaved(counts, kernel), channels)
        y = reshaped(program, y, (examples, *interleaved(counts, ones), channels))
        if places:
            chosen = _is_at(
                program,
                reshaped(program, places, y.shape),
                range(math.prod(kernel)),
                (*interleaved(ones, kernel), 1),
            )
            y = mapped(program, where, chosen, y, zero)
        y = program.add(broadcast_to, (y,), {"shape": whole}, whole, y.dtype)
        x = reshaped(program, y, (examples, *[n * k for n, k in zip(counts, kernel)], channels))
    else:
        taps = _taps(counts, params)
        pieces = [
            mapped(program, where, _is_at(program, places, i), y, zero) if places else y
            for i in range(len(taps))
        ]
        x = _scattered(program, pieces, taps, (examples, *[span.stop for span in taps[-1][1:]], channels))
    rest: Padding = tuple((-a, n + a - have) for n, have, (a, _) in zip(step.shape[2:], x.shape[1:], padding))
    return _channels_first(program, _padded(program, x, rest))
