"""The fully connected layer."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.extend import linear

from ..checks import operand, whole
from ..init import Init, sample
from ..module import Module, Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed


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
