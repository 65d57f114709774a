"""Layers that standardise their input, and then learn a scale and a shift for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from autograd import Tensor
from autograd.extend import moments, normalize, peek

from ..checks import operand, whole, within
from ..functions import floats
from ..images import channels_fix
from ..module import Parameter
from ..naming import Automatic, Numbering
from .base import Layer, changed, restart


def layer_norm(
    x: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """`weight * (x - mean) / sqrt(variance + eps) + bias`, over the last axes, which have this shape."""
    return _layer_norm("layer_norm", x, _as_shape(normalized_shape), weight, bias, within("eps", eps))


def _as_shape(shape: Any) -> tuple[int, ...]:
    return tuple([whole("normalized_shape", n) for n in (shape if np.iterable(shape) else [shape])])


def _standardised(x: Any, axis: tuple[int, ...], eps: float, name: str | None) -> Any:
    xhat = normalize(x, axis=axis, eps=eps)
    return xhat.named(name) if name and isinstance(xhat, Tensor) else xhat


def _layer_norm(
    who: object, x: Any, shape: tuple[int, ...], weight: Any, bias: Any, eps: float, name: str | None = None
) -> Any:
    weight, bias = (None if p is None else operand(p) for p in (weight, bias))
    x = floats(x) if weight is None else floats(x, floats(weight).dtype)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{who} normalises last axes of shape {shape}, but its input has shape {x.shape}: "
            f"write normalized_shape={x.shape[-len(shape) :]}, or move the features to the end"
        )
    for what, p in (("weight", weight), ("bias", bias)):
        if p is not None and p.shape != shape:
            raise ValueError(f"{who} needs a {what} of shape {shape}, not {p.shape}")
    out = _standardised(x, tuple(range(x.ndim - len(shape), x.ndim)), eps, name)
    out = out if weight is None else weight * out
    return out if bias is None else out + bias


class Normalization(Layer):
    _letter = "N"

    def __init__(self, shape: tuple[int, ...], eps: float, weight: bool, bias: bool, dtype: Any) -> None:
        self.eps = within("eps", eps)
        # The name of the standardised input, unless that is the output.
        self._xhat = "xhat" if weight else None
        self.weight = Parameter(np.ones(shape), name=Automatic("gamma"), dtype=dtype) if weight else None
        self.bias = Parameter(np.zeros(shape), name=Automatic("beta"), dtype=dtype) if bias else None

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        restart(self.weight, np.ones)
        restart(self.bias, np.zeros)

    def _number(self, numbering: Numbering) -> None:
        numbering.rename(self.weight, "gamma")
        numbering.rename(self.bias, "beta")
        self._xhat = None if self.weight is None else numbering.claim("xhat")


class LayerNorm(Normalization):
    """Standardises each example by itself, over its last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        self.normalized_shape, self.elementwise_affine = _as_shape(normalized_shape), bool(elementwise_affine)
        super().__init__(self.normalized_shape, eps, elementwise_affine, elementwise_affine and bias, dtype)

    def forward(self, x: Any) -> Any:
        return _layer_norm(self, x, self.normalized_shape, self.weight, self.bias, self.eps, self._xhat)

    def _settings(self) -> str:
        return f"{self.normalized_shape}{changed(self, eps=1e-5, elementwise_affine=True)}"


class BatchNorm(Normalization):
    """What BatchNorm1d and BatchNorm2d share."""

    buffers = ("running_mean", "running_var", "num_batches_tracked")
    training_settings = ("momentum",)
    needs_batch = True
    _layouts: ClassVar[dict[int, str]]  # by the number of axes

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        self.num_features, self.affine = whole("num_features", num_features), bool(affine)
        super().__init__((self.num_features,), eps, affine, affine, dtype)
        self.momentum = None if momentum is None else within("momentum", momentum)
        if self.momentum and self.momentum > 1:
            raise ValueError(f"momentum is the newest batch's share, from 0 to 1, not {momentum}")
        self.track_running_stats, self._dtype = bool(track_running_stats), np.dtype(dtype)
        self.running_mean: Any = None
        self.running_var: Any = None
        self.num_batches_tracked: Any = None
        self.reset_running_stats()

    def forward(self, x: Any) -> Any:
        x = floats(x, self._dtype)
        self._check(x.shape)
        per_channel = (-1, *[1] * (x.ndim - 2))
        if self.training or self.running_mean is None:
            axis, count = (0, *range(2, x.ndim)), math.prod(x.shape) // self.num_features
            if count < 2:
                raise ValueError(
                    f"{self} needs more than one value per channel, but its input has shape {x.shape}: "
                    "train on larger batches, and call model.eval() to predict"
                )
            if self.training and self.track_running_stats:
                self._track(*moments(peek(x), axis), count)
            out, scale = _standardised(x, axis, self.eps, self._xhat), self.weight
        else:
            out = x - self.running_mean.reshape(per_channel)
            scale = (1 if self.weight is None else self.weight) / np.sqrt(self.running_var + self.eps)
        out = out if scale is None else scale.reshape(per_channel) * out
        return out if self.bias is None else out + self.bias.reshape(per_channel)

    def _track(self, mean: Any, variance: Any, count: int) -> None:
        self.num_batches_tracked = self.num_batches_tracked + 1
        share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        mean, unbiased = mean.reshape(-1), variance.reshape(-1) * (count / (count - 1))
        self.running_mean = ((1 - share) * self.running_mean + share * mean).astype(self._dtype)
        self.running_var = ((1 - share) * self.running_var + share * unbiased).astype(self._dtype)

    def _check(self, shape: tuple[int, ...]) -> None:
        if len(shape) not in self._layouts or shape[1] != self.num_features:
            wanted = " or ".join(self._layouts.values()).format(self.num_features)
            nearest = min(self._layouts, key=lambda ndim: abs(ndim - len(shape)))
            fix = channels_fix(shape, nearest - 2, self.num_features)
            if len(shape) > max(self._layouts) or (len(shape) == 2 and shape[1] == self.num_features):
                fix = "BatchNorm1d is for rows and sequences, and BatchNorm2d for images"
            raise ValueError(f"{self} takes {wanted}, but its input has shape {shape}. {fix}")

    def reset_running_stats(self) -> None:
        """Forget the batches that it has seen."""
        if self.track_running_stats:
            self.running_mean = np.zeros(self.num_features, self._dtype)
            self.running_var = np.ones(self.num_features, self._dtype)
            self.num_batches_tracked = np.int64(0)

    def reset_parameters(self) -> None:
        """Start again untrained. If its parameters are frozen, its running statistics stay too."""
        super().reset_parameters()
        if self.weight is None or self.weight.requires_grad:
            self.reset_running_stats()

    def _settings(self) -> str:
        rest = changed(self, eps=1e-5, momentum=0.1, affine=True, track_running_stats=True)
        return f"{self.num_features}{rest}"


class BatchNorm1d(BatchNorm):
    """As BatchNorm2d, for `(examples, num_features)` or `(examples, num_features, length)`."""

    _layouts = {2: "(examples, {0})", 3: "(examples, {0}, length)"}


class BatchNorm2d(BatchNorm):
    """Standardises each channel of `(examples, num_features, height, width)` over the batch.

    Training keeps running statistics, in which the newest batch has the share `momentum` (with None, all
    batches count alike). After `eval()` those are used instead of the batch's own.
    """

    _layouts = {4: "(examples, {0}, height, width)"}
