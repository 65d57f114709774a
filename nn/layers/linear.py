"""The fully connected layer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.extend import linear

from ..checks import operand, whole
from ..init import Init, sample
from ..module import Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed
from .base import Layer, restart


def affine(x: Any, weight: Any, bias: Any) -> Any:
    """`x @ weight.T + bias`, along the last axis of `x`."""
    shape: tuple[int, ...] = getattr(x, "shape", ())
    if len(shape) > 2:
        # One large product is faster than many small ones, above all for the weights' gradient.
        rows = x.reshape(math.prod(shape[:-1]), shape[-1])
        return affine(rows, weight, bias).reshape(*shape[:-1], len(weight))
    if bias is not None and len(shape) == 2:
        return linear(x, weight, bias)
    z = weight.T.__rmatmul__(x)  # x @ W.T, which a DataFrame would try to do by itself
    return z if bias is None else z + bias


class Linear(Layer):
    """`X @ W.T + b`, with `weight` of shape `(n_out, n_in)` drawn by `init`, and `bias` starting at 0."""

    _letter = "Z"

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
            return affine(x, self.weight, self.bias)
        except ValueError:
            x = operand(x)
            raise ValueError(
                f"Linear({self._settings()}) takes one example of {self.n_in} features per row, "
                f"but its input has {f'{x.shape[-1]} columns' if x.ndim else 'no axes'}{self._fix(x.shape)}"
            ) from None

    def _fix(self, shape: tuple[int, ...]) -> str:
        if len(shape) < 3 and shape[:1] == (self.n_in,):
            return f". Did you mean X.T? If not, write Linear({shape[-1]}, {self.n_out})"
        if len(shape) == 2 and math.prod(shape) == self.n_in:  # Flatten has taken the channels for examples
            return f". For one example, pass the model x[None]. Else write Linear({shape[-1]}, {self.n_out})"
        flat = math.prod(shape[1:])
        if len(shape) > 3 or (len(shape) == 3 and flat == self.n_in):
            return f". For shape {shape}, write Flatten() and then Linear({flat}, {self.n_out})"
        return f". For this input, write Linear({shape[-1]}, {self.n_out})" if shape else ""

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        restart(self.weight, lambda shape: sample(self.init, shape))
        restart(self.bias, np.zeros)

    def _number(self, numbering: Numbering) -> None:
        numbering.layer += 1
        numbering.rename(self.weight, "W")
        numbering.rename(self.bias, "b")

    def _settings(self) -> str:
        return f"{self.n_in}, {self.n_out}" + (", bias=False" if self.bias is None else "")
