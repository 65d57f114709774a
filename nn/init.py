"""Initial weights. Each function takes a shape, `(n_out, n_in)`, and a seed or a Generator.

For other settings than the defaults, pass for instance `init=functools.partial(nn.init.normal, std=0.1)`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .randomness import Seed, generator

Shape: TypeAlias = tuple[int, ...]
Init: TypeAlias = str | Callable[..., Any]


def zeros(shape: Shape, rng: Seed = None) -> Any:
    """Sound only without hidden layers: units that start equal stay equal."""
    return np.zeros(shape)


def uniform(shape: Shape, rng: Seed = None, low: float = -0.5, high: float = 0.5) -> Any:
    """Uniform between `low` and `high`."""
    return generator(rng).uniform(low, high, shape)


def normal(shape: Shape, rng: Seed = None, std: float = 0.01) -> Any:
    """Small normal values."""
    return generator(rng).normal(0, std, shape)


def xavier(shape: Shape, rng: Seed = None) -> Any:
    """Uniform within ±sqrt(6 / (n_in + n_out)), for sigmoid and tanh."""
    n_out, n_in = shape
    bound = math.sqrt(6 / (n_in + n_out))
    return uniform(shape, rng, -bound, bound)


def he(shape: Shape, rng: Seed = None) -> Any:
    """Normal with a standard deviation of sqrt(2 / n_in), for ReLU."""
    _, n_in = shape
    return normal(shape, rng, math.sqrt(2 / n_in))


def msra(shape: Shape, rng: Seed = None) -> Any:
    """Normal with a standard deviation of sqrt(4 / (n_in + n_out)), for ReLU."""
    n_out, n_in = shape
    return normal(shape, rng, math.sqrt(4 / (n_in + n_out)))


BY_NAME: dict[str, Callable[..., Any]] = {f.__name__: f for f in (zeros, uniform, normal, xavier, he, msra)}


def sample(init: Init, shape: Shape, rng: Seed = None) -> Any:
    """Weights from an initialiser's name, or from a function `init(shape, rng)`."""
    function = BY_NAME.get(init) if isinstance(init, str) else init
    if not callable(function):
        raise ValueError(f"init is one of {', '.join(BY_NAME)} or a function of (shape, rng), not {init!r}")
    weights = np.asarray(function(shape, generator(rng)))
    if weights.shape != shape:
        raise ValueError(f"init returned shape {weights.shape}, but the weights have {shape}")
    return weights
