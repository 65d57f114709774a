"""Activations, and one-hot codes. They give Tensors for Tensors, and arrays for anything else."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd import extend

from .checks import operand, require, whole


def floats(z: Any, dtype: Any = np.float64) -> Any:
    """`z` with a shape, and with integers and booleans turned into `dtype`."""
    z = operand(z)
    return z if z.dtype.kind == "f" else z.astype(dtype)


def sigmoid(z: Any) -> Any:
    """1 / (1 + exp(-z))."""
    return extend.sigmoid(floats(z))


def tanh(z: Any) -> Any:
    """The hyperbolic tangent."""
    return np.tanh(floats(z))


def relu(z: Any) -> Any:
    """max(0, z), with a slope of 1 at 0."""
    return extend.relu(floats(z))


def leaky_relu(z: Any, negative_slope: float = 0.01) -> Any:
    """z where z >= 0, and `negative_slope * z` elsewhere."""
    z = floats(z)
    return np.where(z >= 0, z, negative_slope * z)


def softplus(z: Any) -> Any:
    """log(1 + exp(z))."""
    return extend.softplus(floats(z))


def gelu(z: Any, approximate: str = "none") -> Any:
    """z * Φ(z), where Φ is the normal distribution function. `approximate="tanh"` is GPT-2's formula."""
    z = floats(z)
    if approximate == "none":
        return z * extend.normal_cdf(z)
    if approximate != "tanh":
        raise ValueError(f'approximate is "none" or "tanh", not {approximate!r}')
    scale = math.sqrt(8 / math.pi)
    return z * extend.sigmoid(z * (scale + 0.044715 * scale * (z * z)))  # σ(2u) is (1 + tanh(u)) / 2


def silu(z: Any) -> Any:
    """z * sigmoid(z)."""
    z = floats(z)
    return z * extend.sigmoid(z)


def softmax(z: Any, axis: int = -1) -> Any:
    """exp(z) / sum(exp(z)) along `axis`."""
    z = floats(z)
    return extend.softmax(z, axis=normalize_axis_tuple(axis, z.ndim))


def log_softmax(z: Any, axis: int = -1) -> Any:
    """log(softmax(z)), finite even where the probability rounds to 0."""
    z = floats(z)
    return extend.log_softmax(z, axis=normalize_axis_tuple(axis, z.ndim))


def one_hot(labels: Any, num_classes: int = -1) -> Any:
    """Integers with a new last axis, which is 1 at the label. By default the largest label is the last."""
    labels = operand(labels)
    if labels.dtype.kind == "f":
        raise TypeError(f"one_hot takes integer labels, not {labels.dtype}: write labels.astype(int)")
    plain = extend.peek(labels)
    count = whole("num_classes", max(int(plain.max()) + 1, 1) if num_classes == -1 else num_classes)
    require((plain >= 0) & (plain < count), f"one_hot takes labels from 0 to {count - 1}", plain)
    return (labels[..., None] == np.arange(count)).astype(np.int64)
