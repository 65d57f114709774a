"""Scalers. Each is also a layer: `fit` fits it on the training rows, and `save` keeps it with the model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from autograd.extend import Operand, peek, read

from ..module import Module
from ..tables import column_names, same_columns, table


class NotFittedError(RuntimeError):
    """A scaler was used before it had seen data. It carries the data that came, for `nn.fit` to fit it on."""

    scaler: Scaler
    data: Any


class Scaler(Module):
    """`(x - offset) / scale`, column by column. A constant column has a scale of 1, and becomes 0."""

    buffers = ("offset", "scale")

    def __init__(self) -> None:
        self.offset: Any = None
        self.scale: Any = None

    def _measure(self, X: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def fit(self, X: Any) -> Self:
        """Measure the columns of `X`, and remember their names."""
        columns, X = column_names(X), table(read(X, "a scaler's fit"), dtype=np.float64)
        if not len(X):
            raise ValueError("a scaler needs at least one row to be fitted on")
        low, high = X.min(0), X.max(0)
        offset, scale = self._measure(X)
        # The mean of equal numbers may be off by a rounding, which their tiny spread would blow up.
        self.offset, self.scale = np.where(low == high, low, offset), np.where(low == high, 1, scale)
        self.feature_names = columns
        return self

    def forward(self, x: Any) -> Any:
        x, offset, scale = self._matched(x)
        return (x - offset) / scale

    def transform(self, X: Any) -> Any:
        return self(X)

    def fit_transform(self, X: Any) -> Any:
        return self.fit(X)(X)

    def inverse_transform(self, X: Any) -> Any:
        same_columns(X, "X", self.feature_names)
        X, offset, scale = self._matched(X)
        return X * scale + offset

    def reset_parameters(self) -> None:
        self.offset, self.scale, self.feature_names = None, None, ()

    def _matched(self, x: Any) -> tuple[Any, Any, Any]:
        if not isinstance(x, Operand | np.ndarray | np.generic) or x.dtype.kind not in "fiub":
            x = np.float64(x) if isinstance(x, int | float) else table(x)
        if self.offset is None:
            error = NotFittedError(f"this {type(self).__name__} is not fitted: call its fit(X), or nn.fit")
            error.scaler, error.data = self, peek(x)
            raise error
        columns = self.offset.shape
        one_column = self.offset.size == 1 and x.shape[1:] in ((), (1,))
        if not one_column and (not columns or x.shape[-len(columns) :] != columns):
            raise ValueError(
                f"the scaler was fitted on rows of shape {columns}, which {x.shape} does not have"
            )
        if x.dtype == np.float32:
            return x, self.offset.astype(x.dtype), self.scale.astype(x.dtype)
        return x, self.offset, self.scale


class StandardScaler(Scaler):
    """The z-score, `(x - mean) / std`."""

    def _measure(self, X: Any) -> tuple[Any, Any]:
        unit = np.ldexp(0.5, np.frexp(abs(X).max(0))[1])  # so that squares neither overflow nor vanish
        X = X / unit
        return X.mean(0) * unit, X.std(0) * unit


class MinMaxScaler(Scaler):
    """`(x - min) / (max - min)`."""

    def _measure(self, X: Any) -> tuple[Any, Any]:
        return X.min(0), np.ptp(X, axis=0)
