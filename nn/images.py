"""Convolution and pooling, on `(examples, channels, height, width)` or `(examples, channels, length)`.

`who` is the layer or the function that an error names.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from autograd import extend

from .checks import operand, whole
from .functions import floats

Size: TypeAlias = int | Sequence[int]  # one for all axes, or one for each
Sizes: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each axis

AXES = {1: "channels, length", 2: "channels, height, width"}


def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Any:
    """As `conv2d`, along the last axis of `x`, which is `(examples, channels, length)`."""
    return convolve("conv1d", 1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Any:
    """Slide filters over images, which are `(examples, channels, height, width)`.

    `weight` is `(filters, channels / groups, height, width)`, and is not flipped.
    `padding` is the number of zeros on each side, "valid" for none, or "same" to keep the size.
    """
    return convolve("conv2d", 2, x, weight, bias, stride, padding, dilation, groups)


def max_pool2d(
    x: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window. Among equal entries, the first gets the gradient.

    `stride` is `kernel_size` unless given. With `ceil_mode`, a last window may hang over the edge.
    """
    if return_indices:
        raise NotImplementedError("max_pool2d does not support return_indices: leave it out")
    return pool_max("max_pool2d", x, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool2d(
    x: Any,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """The mean of each window, in which the padding counts as zeros unless `count_include_pad` is false."""
    return pool_mean(
        "avg_pool2d", x, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


# Settings


def per_axis(name: str, value: Any, axes: int, least: int = 1) -> Sizes:
    """A whole number for each axis, from one or from several."""
    values = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value,)
    if len(values) not in (1, axes):
        raise ValueError(f"{name} is one number, or one for each of {axes} axes, not {value!r}")
    checked = tuple([n if type(n) is int and n >= least else whole(name, n, least) for n in values])
    return checked * (axes // len(values))


def padding_for(padding: Size | str, kernel: Sizes, stride: Sizes, dilation: Sizes) -> Padding:
    if not isinstance(padding, str):
        return tuple([(n, n) for n in per_axis("padding", padding, len(kernel), least=0)])
    if padding not in ("same", "valid"):
        raise ValueError(f'padding is a number, "same" or "valid", not {padding!r}')
    if padding == "same" and set(stride) != {1}:
        raise ValueError(
            'padding="same" needs a stride of 1: with a longer one, write padding=kernel_size // 2'
        )
    totals = [d * (k - 1) * (padding == "same") for k, d in zip(kernel, dilation)]
    return tuple([(total // 2, total - total // 2) for total in totals])


# Shapes


def channels_fix(shape: Sizes, axes: int, channels: int | None) -> str:
    """What to write if an input is not `(examples, channels, *size)`, with this many axes in `size`."""
    missing = axes + 2 - len(shape)
    if missing == 0 and shape[-1] == channels:
        return "Its channels seem to come last: write np.moveaxis(x, -1, 1)"
    if missing == 0:
        return f"Build the layer for {shape[1]} channels"
    if missing == 1 and shape[0] == channels:
        return "It has no batch axis: for one example, write x[None]"
    if missing == 1 and shape[-1] == channels:
        return "If it is one example with its channels last, write np.moveaxis(x, -1, 0)[None]"
    if missing == 1:
        return "If each example has one channel, write x[:, None]" + (
            "" if channels == 1 else ", and build the layer for 1 channel"
        )
    if missing == 2 and axes == 2:
        side = math.isqrt(shape[1] // (channels or 1))
        size = f"{side}, {side}" if side * side * (channels or 1) == shape[1] else "height, width"
        return f"For one grey image write x[None, None], and for rows x.reshape(-1, {channels or 1}, {size})"
    return "Reshape it"


def as_batch(who: object, x: Any, axes: int, channels: int | None = None) -> Any:
    """`x` with a batch axis, which one example may come without."""
    if x.ndim - axes not in (1, 2) or channels not in (None, x.shape[-axes - 1]):
        wanted = AXES[axes].replace("channels", str(channels or "channels"))
        raise ValueError(
            f"{who} takes (examples, {wanted}), but its input has shape {x.shape}. "
            + channels_fix(x.shape, axes, channels)
        )
    return x if x.ndim == axes + 2 else x[None]


def _like(x: Any, out: Any) -> Any:
    """Without the batch axis, if `x` had none."""
    return out if out.ndim == x.ndim else out[0]


def _require_fit(who: object, size: Sizes, kernel: Sizes, padding: Padding, dilation: Sizes) -> None:
    span = tuple([d * (k - 1) + 1 for k, d in zip(kernel, dilation)])
    if any(n + sum(pair) < needed or not n for n, pair, needed in zip(size, padding, span)):
        raise ValueError(
            f"{who} has a window of size {span}, which does not fit into its input of size {size}: "
            "use a smaller kernel, more padding, or less pooling before it"
        )


def _plus_bias(who: object, out: Any, bias: Any) -> Any:
    if bias is None:
        return out
    bias = operand(bias)
    if bias.shape != out.shape[1:2]:
        raise ValueError(f"{who} needs a bias of shape {out.shape[1:2]}, one per filter, not {bias.shape}")
    return out + bias.reshape(-1, *[1] * (out.ndim - 2))


# Convolution

PADDING_MODES: dict[str, Any] = {"zeros": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def convolve(
    who: object,
    axes: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
    padding_mode: str = "zeros",
) -> Any:
    weight, groups = floats(weight), whole("groups", groups)
    if weight.ndim != axes + 2 or len(weight) % groups or not weight.size:
        raise ValueError(
            f"{who} needs a weight of shape (filters, {AXES[axes]}), with a whole number of filters "
            f"for each of {groups} groups, not {weight.shape}"
        )
    x, kernel = floats(x, weight.dtype), weight.shape[2:]
    batch = as_batch(who, x, axes, weight.shape[1] * groups)
    stride, dilation = per_axis("stride", stride, axes), per_axis("dilation", dilation, axes)
    pairs = padding_for(padding, kernel, stride, dilation)
    _require_fit(who, batch.shape[2:], kernel, pairs, dilation)
    if mode := PADDING_MODES[padding_mode]:
        batch, pairs = np.pad(batch, ((0, 0), (0, 0), *pairs), mode), ((0, 0),) * axes
    out = extend.conv(batch, weight, stride=stride, padding=pairs, dilation=dilation, groups=groups)
    return _like(x, _plus_bias(who, out, bias))


def convolve_transposed(
    who: object,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
    output_size: Sequence[int] | None,
) -> Any:
    x = floats(x, weight.dtype)
    batch = as_batch(who, x, len(stride), len(weight))
    settings = zip(batch.shape[2:], weight.shape[2:], stride, padding, dilation)
    least = tuple([(n - 1) * s + d * (k - 1) + 1 - 2 * p for n, k, s, p, d in settings])
    size = tuple([n + extra for n, extra in zip(least, output_padding)])
    if output_size is not None:
        size = per_axis("output_size", tuple(output_size)[-len(stride) :], len(stride))
        most = tuple([n + s - 1 for n, s in zip(least, stride)])
        if not all(low <= n <= high for low, n, high in zip(least, size, most)):
            raise ValueError(f"{who} can make sizes from {least} to {most} of this input, not {size}")
    if min(size) < 1:
        raise ValueError(f"{who} would make an image of size {size} of this input: use less padding")
    pairs = tuple([(p, p - (n - low)) for p, n, low in zip(padding, size, least)])
    out = extend.conv_transposed(
        batch, weight, size=size, stride=stride, padding=pairs, dilation=dilation, groups=groups
    )
    return _like(x, _plus_bias(who, out, bias))


# Pooling


def _pooling(
    who: object,
    size: Sizes,
    kernel: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
) -> dict[str, Any]:
    """The settings of the operation. `ceil_mode` is more padding at the end."""
    kernel, dilation = per_axis("kernel_size", kernel, 2), per_axis("dilation", dilation, 2)
    stride = kernel if stride is None else per_axis("stride", stride, 2)
    pairs = []
    for n, k, s, p, d in zip(size, kernel, stride, per_axis("padding", padding, 2, least=0), dilation):
        if p > k // 2:
            raise ValueError(f"{who} takes a padding of at most half its kernel_size, not {padding}")
        last = n + 2 * p - d * (k - 1) - 1  # where a window that ends with the padding would start
        extra = -last % s
        pairs.append((p, p + extra if ceil_mode and last + extra < n + p else p))
    _require_fit(who, size, kernel, tuple(pairs), dilation)
    return {"kernel": kernel, "stride": stride, "padding": tuple(pairs), "dilation": dilation}


def pool_max(
    who: object, x: Any, kernel: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
) -> Any:
    batch = as_batch(who, x := floats(x), 2)
    window = _pooling(who, batch.shape[2:], kernel, stride, padding, dilation, ceil_mode)
    return _like(x, extend.max_pool(batch, **window))


def pool_mean(
    who: object,
    x: Any,
    kernel: Size,
    stride: Size | None,
    padding: Size,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Any:
    batch = as_batch(who, x := floats(x), 2)
    window = _pooling(who, batch.shape[2:], kernel, stride, padding, 1, ceil_mode)
    counted = [before * bool(count_include_pad) for before, _ in window["padding"]]
    uncounted = tuple([(a - n, b - n) for (a, b), n in zip(window["padding"], counted)])
    count: Any = math.prod(window["kernel"]) if divisor is None else whole("divisor_override", divisor)
    if divisor is None and any(map(any, uncounted)):  # the windows at the edges hold fewer entries
        ones = np.ones((1, 1, *[n + 2 * p for n, p in zip(batch.shape[2:], counted)]), x.dtype)
        count = extend.sum_pool(ones, **window | {"padding": uncounted})
    return _like(x, extend.sum_pool(batch, **window) / count)
