"""Dropout, and the random state that it draws from."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Host

from ..checks import operand, within
from ..module import Module
from ..randomness import Masks, Seed, generator
from .base import Layer

_DRAW = Host(Masks(None))


def drop(x: Any, p: float, draw: Host = _DRAW) -> Any:
    if not p:
        return x
    units = operand(x)
    dtype = units.dtype if units.dtype.kind == "f" else np.dtype(float)
    mask = Tensor(draw(shape=units.shape, p=p, dtype=dtype), name="mask")
    return mask.__rmul__(x)  # `x` itself, so that a DataFrame keeps its name


class Dropout(Layer):
    """In training, sets each unit to 0 with probability `p` and scales the rest by `1 / (1 - p)`."""

    _letter = "D"
    training_settings = ("p",)

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        self.p = within("p, the probability of dropping a unit,", p, below=1)
        self._draw = Host(Masks(rng))

    @property
    def masks(self) -> Masks:
        return self._draw.function  # type: ignore[return-value]

    def forward(self, x: Any) -> Any:
        return drop(x, self.p, self._draw) if self.training else x

    def _hold_still(self, stack: ExitStack, seed: int) -> None:
        stack.callback(setattr, self.masks, "held", self.masks.held)
        self.masks.held = seed

    def _settings(self) -> str:
        return f"{self.p:g}"


def random_generators(model: Module) -> dict[str, np.random.Generator]:
    """All that training draws from: `nn`'s Generator, under "", and those that layers have of their own."""
    found = {"": generator()}
    for path, layer in model.named_modules():
        held = vars(layer.masks if isinstance(layer, Dropout) else layer)
        found |= {f"{path}.{name}": x for name, x in held.items() if isinstance(x, np.random.Generator)}
    return found
