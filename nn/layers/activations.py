"""Activations, as layers."""

from __future__ import annotations

from typing import Any

from .. import functions
from ..module import Module


class Sigmoid(Module):
    def forward(self, z: Any) -> Any:
        return functions.sigmoid(z)


class Tanh(Module):
    def forward(self, z: Any) -> Any:
        return functions.tanh(z)


class ReLU(Module):
    def forward(self, z: Any) -> Any:
        return functions.relu(z)


class Softplus(Module):
    def forward(self, z: Any) -> Any:
        return functions.softplus(z)


class LeakyReLU(Module):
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
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, z: Any) -> Any:
        return functions.softmax(z, self.axis)
