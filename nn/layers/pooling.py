"""Layers that shrink each channel of an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..checks import whole
from ..functions import floats
from ..images import Size, as_batch, per_axis, pool_max, pool_mean
from .base import Layer, changed, unsupported


class Pooling(Layer):
    _letter = "P"

    def __init__(self, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool) -> None:
        self.kernel_size = per_axis("kernel_size", kernel_size, 2)
        self.stride = self.kernel_size if stride is None else per_axis("stride", stride, 2)
        self.padding, self.ceil_mode = per_axis("padding", padding, 2, least=0), bool(ceil_mode)

    def _settings(self) -> str:
        return f"{self.kernel_size}{changed(self, stride=self.kernel_size, padding=(0, 0), ceil_mode=False)}"


class MaxPool2d(Pooling):
    """The maximum of each window. Among equal entries, the first gets the gradient.

    `stride` is `kernel_size` unless given. With `ceil_mode`, a last window may hang over the edge.
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        unsupported(self, return_indices=return_indices)
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = per_axis("dilation", dilation, 2)

    def forward(self, x: Any) -> Any:
        return pool_max(self, x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)

    def _settings(self) -> str:
        return super()._settings() + changed(self, dilation=(1, 1))


class AvgPool2d(Pooling):
    """The mean of each window, in which the padding counts as zeros unless `count_include_pad` is false."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = bool(count_include_pad), divisor_override

    def forward(self, x: Any) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return pool_mean(self, x, *window, self.count_include_pad, self.divisor_override)

    def _settings(self) -> str:
        return super()._settings() + changed(self, count_include_pad=True, divisor_override=None)


class AdaptiveAvgPool2d(Layer):
    """Means over windows that are chosen to give this `output_size`, in which None keeps an axis as it is."""

    _letter = "P"

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        sizes = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * 2
        if len(sizes) != 2:
            raise ValueError(f"output_size is one number, or a height and a width, not {output_size!r}")
        self.output_size = tuple([None if n is None else whole("output_size", n) for n in sizes])

    def forward(self, x: Any) -> Any:
        as_batch(self, x := floats(x), 2)
        size = x.shape[-2:]
        counts = [count or n for count, n in zip(self.output_size, size)]
        if counts == [1, 1]:
            return x.mean((-2, -1), keepdims=True)
        if not any(n % count for n, count in zip(size, counts)):
            return pool_mean(
                self, x, [n // count for n, count in zip(size, counts)], None, 0, False, True, None
            )
        for n, count in zip(size[::-1], counts[::-1]):  # the width, and then the height
            windows = [x[..., i * n // count : -(-(i + 1) * n // count)] for i in range(count)]
            x = np.stack([window.mean(-1) for window in windows], axis=-2)
        return x

    def _settings(self) -> str:
        return str(self.output_size)
