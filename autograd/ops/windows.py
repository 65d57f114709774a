"""Where a sliding window lies. Arrays are `(examples, channels, *size)`, with any number of axes in `size`.

`padding` has a pair `(before, after)` for each of those axes. No padded copy is ever made: the places where
a window hangs over the edge are left out.
"""

from __future__ import annotations

import functools
import itertools
from types import EllipsisType

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]
Region = tuple[EllipsisType | slice, ...]


def output_size(size: Sizes, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes) -> Sizes:
    """How many windows fit along each axis."""
    settings = zip(size, kernel, stride, padding, dilation, strict=True)
    return tuple(
        [(n + before + after - d * (k - 1) - 1) // s + 1 for n, k, s, (before, after), d in settings]
    )


@functools.lru_cache(maxsize=256)
def taps(
    size: Sizes, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
) -> list[tuple[Region, Region]]:
    """For each place in the kernel, row by row: the outputs that it reaches, and the inputs it reads."""
    counts = output_size(size, kernel, stride, padding, dilation)
    axes = [
        [_tap(n, count, s, i * d - before) for i in range(k)]
        for n, count, k, s, (before, _), d in zip(size, counts, kernel, stride, padding, dilation)
    ]
    return [
        ((..., *[outputs for outputs, _ in place]), (..., *[inputs for _, inputs in place]))
        for place in itertools.product(*axes)
    ]


def _tap(size: int, count: int, stride: int, offset: int) -> tuple[slice, slice]:
    """Along one axis, output `o` reads input `o * stride + offset`."""
    first = max(0, -(offset // stride))
    stop = max(first, min(count, (size - 1 - offset) // stride + 1))
    return slice(first, stop), slice(first * stride + offset, stop * stride + offset, stride)
