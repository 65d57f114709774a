"""The random numbers of `nn`. NumPy's global state is never read or changed."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

Seed: TypeAlias = "int | np.random.Generator | None"

_LOCAL: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


@functools.cache
def _shared() -> np.random.Generator:
    return np.random.default_rng()


def generator(rng: Seed = None) -> np.random.Generator:
    """The Generator that `rng=` stands for: itself, a new one from a seed, or else `nn`'s own."""
    return (_LOCAL.get() or _shared()) if rng is None else np.random.default_rng(rng)


def seed(n: int) -> None:
    """Make all that follows repeatable: initial weights, splits, batch order and dropout masks."""
    bits = generator().bit_generator
    bits.state = type(bits)(n).state


@contextmanager
def drawing_from(rng: Seed) -> Iterator[None]:
    """Have `rng` take the place of `nn`'s own Generator, in this thread only."""
    token = _LOCAL.set(generator(rng))
    try:
        yield
    finally:
        _LOCAL.reset(token)


class Masks:
    """Draws a layer's dropout masks, already scaled so that their mean is 1."""

    def __init__(self, rng: Seed) -> None:
        self.rng = None if rng is None else generator(rng)
        self.held: int | None = None  # while set, the seed from which every mask starts

    def __call__(self, shape: tuple[int, ...], p: float, dtype: np.dtype[Any]) -> Any:
        rng = generator(self.rng if self.held is None else self.held)
        return (rng.random(shape) >= p) * dtype.type(1 / (1 - p))
