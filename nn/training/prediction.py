"""Running a model without training it."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import read

from ..checks import whole
from ..layers import Linear
from ..layers.scalers import Scaler
from ..module import Module
from ..tables import same_columns, table

BATCH = 1024


def predict(model: Module, X: Any, batch_size: int = BATCH) -> Any:
    """The model's raw outputs, as an array: without dropout or a graph, and a batch of rows at a time."""
    size, dtype = whole("batch_size", batch_size), feature_dtype(model, X)
    same_columns(X, "X", model.feature_names)
    X = table(X, dtype=dtype)
    with model.in_mode(training=False), no_grad():
        if X.ndim == 1:
            first = next((layer for layer in model.modules() if isinstance(layer, Linear)), None)
            if first is not None and first.n_in == len(X) > 1:  # one example, not one feature
                return np.array(read(model(X[None]))[0])
            X = X[:, None]
        starts = range(0, max(len(X), 1), size)
        return np.concatenate([np.atleast_1d(read(model(X[i : i + size]))) for i in starts])


def dtype_of(model: Module) -> np.dtype[Any]:
    """The type that a model computes in, and that its data is therefore converted to."""
    if not isinstance(model, Module):
        raise TypeError(f"the model must be an nn.Module, not {model!r}: wrap a function in nn.Sequential")
    floats = {p.dtype for p in model.parameters() if p.dtype.kind == "f"}
    return np.result_type(*floats or [np.float64])


def feature_dtype(model: Module, X: Any) -> np.dtype[Any]:
    """The model's type, unless it has a scaler: in float32, timestamps a minute apart would be equal."""
    dtype = dtype_of(model)
    if dtype == np.float64 or not any(isinstance(layer, Scaler) for layer in model.modules()):
        return dtype
    return dtype if isinstance(X, np.ndarray | Tensor) and X.dtype == dtype else np.dtype(np.float64)
