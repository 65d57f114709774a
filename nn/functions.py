"""Activations. They give Tensors for Tensors, and arrays for anything else."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd import extend

from .checks import operand


def _floats(z: Any) -> Any:
    z = operand(z)
    return z if z.dtype.kind == "f" else z.astype(np.float64)


def sigmoid(z: Any) -> Any:
    """1 / (1 + exp(-z))."""
    return extend.sigmoid(_floats(z))


def tanh(z: Any) -> Any:
    """The hyperbolic tangent."""
    return np.tanh(_floats(z))


def relu(z: Any) -> Any:
    """max(0, z), with a slope of 1 at 0."""
    return extend.relu(_floats(z))


def leaky_relu(z: Any, negative_slope: float = 0.01) -> Any:
    """z where z >= 0, and `negative_slope * z` elsewhere."""
    z = _floats(z)
    return np.where(z >= 0, z, negative_slope * z)


def softplus(z: Any) -> Any:
    """log(1 + exp(z))."""
    return extend.softplus(_floats(z))


def softmax(z: Any, axis: int = -1) -> Any:
    """exp(z) / sum(exp(z)) along `axis`."""
    z = _floats(z)
    return extend.softmax(z, axis=normalize_axis_tuple(axis, z.ndim))


def log_softmax(z: Any, axis: int = -1) -> Any:
    """log(softmax(z)), finite even where the probability rounds to 0."""
    z = _floats(z)
    return extend.log_softmax(z, axis=normalize_axis_tuple(axis, z.ndim))
