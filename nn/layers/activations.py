"""Activations, as layers."""

from __future__ import annotations

from typing import Any

from .. import functions
from ..module import Module


class Sigmoid(Module):
    """1 / (1 + exp(-z)), from 0 to 1."""

    def forward(self, z: Any) -> Any:
        return functions.sigmoid(z)


class Tanh(Module):
    """tanh(z), from -1 to 1."""

    def forward(self, z: Any) -> Any:
        return functions.tanh(z)


class ReLU(Module):
    """max(0, z)."""

    def forward(self, z: Any) -> Any:
        return functions.relu(z)


class Softplus(Module):
    """log(1 + exp(z)), a smooth ReLU."""

    def forward(self, z: Any) -> Any:
        return functions.softplus(z)


class LeakyReLU(Module):
    """z where it is at least 0, and `negative_slope * z` below."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = float(negative_slope)

    def forward(self, z: Any) -> Any:
        return functions.leaky_relu(z, self.negative_slope)

    def _settings(self) -> str:
        return f"{self.negative_slope:g}"


class GELU(Module):
    """z * Φ(z), where Φ is the normal distribution function. `approximate="tanh"` is GPT-2's formula."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, z: Any) -> Any:
        return functions.gelu(z, self.approximate)

    def _settings(self) -> str:
        return "" if self.approximate == "none" else f"approximate={self.approximate!r}"


class SiLU(Module):
    """z * sigmoid(z)."""

    def forward(self, z: Any) -> Any:
        return functions.silu(z)


class Softmax(Module):
    """exp(z) / sum(exp(z)) along `axis`. Leave it out before `cross_entropy`, which takes logits."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, z: Any) -> Any:
        return functions.softmax(z, self.axis)
