"""Layers that change no number."""

from __future__ import annotations

import math
from typing import Any

from ..checks import operand
from .base import Layer


class Flatten(Layer):
    """Joins the axes from `start_dim` to `end_dim`: by default, each example becomes a row."""

    _letter = "F"

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Any:
        x = operand(x)
        first, last = (axis + x.ndim * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= first <= last < x.ndim:
            raise ValueError(
                f"{self} joins axes {self.start_dim} to {self.end_dim}, but its input has shape {x.shape}. "
                "If that is one example, write x[None]"
            )
        return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])

    def _settings(self) -> str:
        return "" if (self.start_dim, self.end_dim) == (1, -1) else f"{self.start_dim}, {self.end_dim}"


class Identity(Layer):
    """Returns its input. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x
