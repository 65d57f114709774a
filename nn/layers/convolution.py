"""Layers that slide filters over their input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..checks import whole
from ..images import PADDING_MODES, Size, Sizes, convolve, convolve_transposed, padding_for, per_axis
from ..init import Init, sample
from ..module import Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed
from .base import Layer, changed, restart, unsupported


class Convolution(Layer):
    """What the convolutions share. `init` sees the weights as a matrix, with a row for each filter."""

    _letter = "Z"
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        init: Init = "he",
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        self.in_channels = whole("in_channels", in_channels)
        self.out_channels = whole("out_channels", out_channels)
        self.kernel_size = per_axis("kernel_size", kernel_size, self._axes)
        self.stride = per_axis("stride", stride, self._axes)
        self.dilation = per_axis("dilation", dilation, self._axes)
        pairs = padding_for(padding, self.kernel_size, self.stride, self.dilation)
        self.padding: Any = tuple([a for a, _ in pairs]) if all(a == b for a, b in pairs) else padding
        self.groups, self.padding_mode, self.init = whole("groups", groups), padding_mode, init
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels} and {out_channels} channels")
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode is one of {', '.join(PADDING_MODES)}, not {padding_mode!r}")
        self.weight = Parameter(self._filters(rng), name=Automatic("W"), dtype=dtype)
        self.bias = Parameter(np.zeros(out_channels), name=Automatic("b"), dtype=dtype) if bias else None

    def forward(self, x: Any) -> Any:
        window = (self.stride, self.padding, self.dilation, self.groups, self.padding_mode)
        return convolve(self, self._axes, x, self.weight, self.bias, *window)

    def _filters(self, rng: Seed = None) -> Any:
        one = (self.in_channels // self.groups, *self.kernel_size)
        return sample(self.init, (self.out_channels, math.prod(one)), rng).reshape(-1, *one)

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        restart(self.weight, lambda shape: self._filters())
        restart(self.bias, np.zeros)

    def _number(self, numbering: Numbering) -> None:
        numbering.layer += 1
        numbering.rename(self.weight, "W")
        numbering.rename(self.bias, "b")

    def _settings(self) -> str:
        ones, zeros = (1,) * self._axes, (0,) * self._axes
        rest = changed(self, stride=ones, padding=zeros, dilation=ones, groups=1, padding_mode="zeros")
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {self.kernel_size}{rest}{bias}"


class Conv1d(Convolution):
    """As Conv2d, for `(examples, in_channels, length)`."""

    _axes = 1


class Conv2d(Convolution):
    """Slides `out_channels` filters over images, which are `(examples, in_channels, height, width)`.

    `padding` is a number for each side, "valid" for none, or "same" to keep the size. `padding_mode` is
    "zeros", "reflect", "replicate" or "circular". With `groups`, a filter sees only its group's channels.
    """

    _axes = 2


class ConvTranspose2d(Convolution):
    """Conv2d's backward pass as a layer: each pixel spreads a filter, so that `stride` enlarges the image.

    `padding` is cut from each side, and `output_padding` is added at the bottom and the right.
    """

    _axes = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        *,
        init: Init = "he",
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        unsupported(self, padding_mode=padding_mode != "zeros")
        window = (kernel_size, stride, per_axis("padding", padding, 2, least=0), dilation, groups)
        super().__init__(in_channels, out_channels, *window, bias, init=init, dtype=dtype, rng=rng)
        self.output_padding: Sizes = per_axis("output_padding", output_padding, 2, least=0)
        if any(n >= max(s, d) for n, s, d in zip(self.output_padding, self.stride, self.dilation)):
            raise ValueError(f"output_padding must be below stride or dilation, not {output_padding}")

    def forward(self, x: Any, output_size: Sequence[int] | None = None) -> Any:
        window = (self.stride, self.padding, self.output_padding, self.dilation, self.groups)
        return convolve_transposed(self, x, self.weight, self.bias, *window, output_size)

    def _filters(self, rng: Seed = None) -> Any:
        grouped = (
            super()._filters(rng).reshape(self.groups, -1, self.in_channels // self.groups, *self.kernel_size)
        )
        return grouped.swapaxes(1, 2).reshape(self.in_channels, -1, *self.kernel_size).copy()

    def _settings(self) -> str:
        return super()._settings() + changed(self, output_padding=(0, 0))
