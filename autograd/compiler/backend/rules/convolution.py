"""A convolution is a stack of products with an overlapping view of the image, so no patch is copied."""

from __future__ import annotations

import itertools
import math

from ....ops.arithmetic import multiply
from ....ops.convolution import conv, conv_transposed, conv_weight
from ....ops.reductions import total
from ....ops.windows import Sizes
from ....program.rewrites import converted, reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Step
from .algebra import contracted
from .building import last_two_swapped, mapped, permuted, reduced, sliced, stored, windowed
from .images import ALL, channels_first, channels_last, has_kernels, padded, scattered

RULES: Rewrites[Step] = Rewrites()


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


def _is_depthwise(patches: Step, groups: int, filters: int) -> bool:
    """With one channel and one filter in each group, there are no products: vectors run along the groups."""
    return groups > 1 == filters == patches.shape[-1]


def _by_channel(program: Program, patches: Step) -> Step:
    """Depthwise patches as (examples, *counts, *kernel, groups)."""
    rank = (patches.ndim - 3) // 2
    axes = (*range(rank), patches.ndim - 2, *range(rank + 1, 2 * rank + 1), rank)
    return windowed(program, patches, *[(axis, 1, patches.shape[axis]) for axis in axes])


def _correlated(program: Program, patches: Step, w: Step) -> Step:
    """`w` is (groups, *kernel, channels, filters). The result has its channels last."""
    rank, (groups, *_, filters) = w.ndim - 3, w.shape
    if _is_depthwise(patches, groups, filters):
        w = reshaped(program, stored(program, w, (*range(1, w.ndim), 0)), (*w.shape[1:-2], groups))
        terms = mapped(program, multiply, _by_channel(program, patches), w)
        return reduced(program, total, terms, tuple(range(rank + 1, 2 * rank + 1)))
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
    return channels_last(program, converted(program, step.args[i], step.dtype))


@RULES.on(conv)
def convolution_as_products(program: Program, step: Step) -> Step | None:
    if not has_kernels(step):
        return None
    x, w = padded(program, _image(program, step, 0), step.params["padding"]), _by_group(program, step)
    window = [step.params[name] for name in ("stride", "dilation", "groups")]
    patches = _patches(program, x, step.shape[2:], w.shape[3:], *window)
    return channels_first(
        program, _correlated(program, patches, stored(program, w, (0, *range(3, w.ndim), 2, 1)))
    )


@RULES.on(conv_weight)
def weight_gradient_as_products(program: Program, step: Step) -> Step | None:
    if not has_kernels(step):
        return None
    x, y = padded(program, _image(program, step, 0), step.params["padding"]), _image(program, step, 1)
    counts, kernel, groups = y.shape[1:-1], step.shape[2:], step.params["groups"]
    rank, filters = len(counts), y.shape[-1] // groups
    patches = _patches(program, x, counts, kernel, step.params["stride"], step.params["dilation"], groups)
    if _is_depthwise(patches, groups, filters):
        y = reshaped(program, y, (*y.shape[:-1], *[1] * rank, groups))
        terms = mapped(program, multiply, _by_channel(program, patches), y)
        w = reduced(program, total, terms, tuple(range(rank + 1)))
        return reshaped(program, permuted(program, w, (rank, *range(rank))), step.shape)
    rows = [(axis, 1, y.shape[axis]) for axis in range(rank + 1)]
    group, no_taps = (rank + 1, filters, groups), [(0, 0, 1)] * rank
    y = windowed(program, y, *rows[:-1], group, *no_taps, rows[-1], (rank + 1, 1, filters))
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
            inputs = range(start, start + spacing * len(taps), spacing)
            phases.append((slice(first, size, stride), slice(taps[0], None, -gap), inputs))
    return phases


@RULES.on(conv_transposed)
def transposed_convolution_by_phases(program: Program, step: Step) -> Step | None:
    if not has_kernels(step):
        return None
    y, w, size, params = _image(program, step, 0), _by_group(program, step), step.shape[2:], step.params
    w = stored(program, w, (0, *range(3, w.ndim), 1, 2))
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
    y, pieces, indices = padded(program, y, padding), [], []
    for phase in itertools.product(*axes):
        outputs, taps, inputs = zip(*phase)
        starts = [slice(span[0] + before, None) for span, (before, _) in zip(inputs, padding)]
        part, spacing = sliced(program, y, ALL, *starts), tuple(span.step for span in inputs)
        counts = tuple(len(range(n)[some]) for n, some in zip(size, outputs))
        kernel, ones = tuple(map(len, inputs)), (1,) * len(size)
        patches = _patches(program, part, counts, kernel, ones, spacing, params["groups"], join=False)
        pieces.append(_correlated(program, patches, sliced(program, w, ALL, *taps)))
        indices.append((ALL, *outputs))
    return channels_first(program, scattered(program, pieces, indices, (step.shape[0], *size, step.shape[1])))
