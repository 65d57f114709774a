"""Running a model without training it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import differentiating, peek, varies

from ..checks import whole
from ..layers import Linear, Sequential
from ..layers.scalers import Scaler
from ..module import Module, is_parameter
from ..tables import Columns, same_columns, table

BATCH = 1024


def predict(model: Module, X: Any, batch_size: int = BATCH) -> Any:
    """The model's raw outputs, as an array: without dropout or a graph, and a batch of rows at a time.

    Inside `grad`, outputs that depend on the argument are a Tensor, which passes the gradient on.
    """
    size, dtype = whole("batch_size", batch_size), feature_dtype(model, X)
    same_columns(X, "X", expected_columns(model))
    clean = table(peek(X), dtype=dtype)
    X = X.astype(dtype) if varies(X) else clean

    def run(rows: Any) -> Any:
        out = model(rows)
        return np.atleast_1d(out if varies(out) else peek(out))

    with evaluating(model):
        if X.ndim == 1:
            first = next((layer for layer in model.modules() if isinstance(layer, Linear)), None)
            if first is not None and first.n_in == len(X) > 1:  # one example, not one feature
                return run(X[None])[0].copy()
            X = X[:, None]
        return np.concatenate([run(X[i : i + size]) for i in range(0, max(len(X), 1), size)])


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """No dropout, and no graph unless it is needed to see what depends on the argument of a `grad`."""
    with model.in_mode(training=False), nullcontext() if differentiating() else no_grad():
        yield


def expected_columns(model: Any) -> Columns:
    """The names that the model was fitted on, or else its first layer."""
    first = model[0] if isinstance(model, Sequential) and len(model) else None
    return model.feature_names or (expected_columns(first) if isinstance(first, Module) else ())


def dtype_of(model: Module) -> np.dtype[Any]:
    """The type that a model computes in, and that its data is therefore converted to."""
    if not isinstance(model, Module):
        raise TypeError(f"the model must be an nn.Module, not {model!r}: wrap a function in nn.Sequential")
    floats = {p.dtype for _, p in model._distinct(is_parameter) if p.dtype.kind == "f"}
    return np.result_type(*floats or [np.float64])


def feature_dtype(model: Module, X: Any) -> np.dtype[Any]:
    """The model's type, unless it has a scaler: in float32, timestamps a minute apart would be equal."""
    dtype = dtype_of(model)
    if dtype == np.float64 or not any(isinstance(layer, Scaler) for layer in model.modules()):
        return dtype
    return dtype if isinstance(X, np.ndarray | Tensor) and X.dtype == dtype else np.dtype(np.float64)
