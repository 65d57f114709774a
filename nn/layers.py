"""Layers. They take one example per row."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Host, linear

from . import functions
from .checks import operand, whole, within
from .init import Init, sample
from .module import Module, Parameter
from .naming import Automatic, Numbering
from .randomness import Masks, Seed, generator


class Linear(Module):
    """`X @ W.T + b`, with `weight` of shape `(n_out, n_in)` drawn by `init`, and `bias` starting at 0."""

    def __init__(
        self,
        n_in: int,
        n_out: int,
        bias: bool = True,
        *,
        init: Init = "xavier",
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        self.n_in, self.n_out, self.init = whole("n_in", n_in), whole("n_out", n_out), init
        self.weight = Parameter(sample(init, (self.n_out, self.n_in), rng), name=Automatic("W"), dtype=dtype)
        self.bias = Parameter(np.zeros(n_out), name=Automatic("b"), dtype=dtype) if bias else None

    def forward(self, x: Any) -> Any:
        try:
            if self.bias is not None and len(getattr(x, "shape", ())) == 2:
                return linear(x, self.weight, self.bias)
            z = self.weight.T.__rmatmul__(x)  # x @ W.T, which a DataFrame would try to do by itself
        except ValueError:
            x = operand(x)
            hint = ". Did you mean X.T?" if x.shape[:1] == self.weight.shape[1:] else ""
            raise ValueError(
                f"Linear({self._settings()}) takes one example of {self.n_in} features per row, "
                f"but its input has {f'{x.shape[-1]} columns' if x.ndim else 'no axes'}{hint}"
            ) from None
        return z if self.bias is None else z + self.bias

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        if self.weight.requires_grad:
            self.weight.data = sample(self.init, self.weight.shape)
        if self.bias is not None and self.bias.requires_grad:
            self.bias.data = np.zeros(self.bias.shape)

    def _number(self, numbering: Numbering) -> None:
        numbering.layer += 1
        numbering.rename(self.weight, "W")
        numbering.rename(self.bias, "b")

    def _settings(self) -> str:
        return f"{self.n_in}, {self.n_out}" + (", bias=False" if self.bias is None else "")


class Dropout(Module):
    """In training, sets each unit to 0 with probability `p` and scales the rest by `1 / (1 - p)`."""

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        self.p = within("p, the probability of dropping a unit,", p, below=1)
        self._draw = Host(Masks(rng))

    @property
    def masks(self) -> Masks:
        return self._draw.function  # type: ignore[return-value]

    def forward(self, x: Any) -> Any:
        if not self.training or not self.p:
            return x
        units = operand(x)
        dtype = units.dtype if units.dtype.kind == "f" else np.dtype(float)
        mask = Tensor(self._draw(shape=units.shape, p=self.p, dtype=dtype), name="mask")
        return mask.__rmul__(x)  # `x` itself, so that a DataFrame keeps its name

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


class Softmax(Module):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, z: Any) -> Any:
        return functions.softmax(z, self.axis)
