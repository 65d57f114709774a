"""A user's data, in the form that a model takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import read

from ..layers import GRU, LSTM, RNN, MultiheadAttention, Sequential
from ..layers.scalers import Scaler
from ..losses import checked_weights
from ..module import Module, is_parameter
from ..tables import Columns, column_names, same_columns, same_index, same_length, same_order, table

# How much goes through a model at once when nothing is trained. Layers multiply it many times over.
MAX_ROWS, MAX_PIXELS, MAX_TOKENS = 1024, 2**17, 2**12
_SEQUENTIAL = (RNN, GRU, LSTM, MultiheadAttention)


class Examples(NamedTuple):
    X: Any
    y: Any
    weights: Any = None

    @classmethod
    def read(cls, model: Module, X: Any, y: Any, weights: Any = None, kind: str = "") -> Examples:
        """Checked, and in the model's dtype, but for labels, tokens and features that it will scale."""
        dtype = dtype_of(model)
        same_index({f"{kind}X": X, f"{kind}y": y, "sample_weight": weights})
        same_order(y, f"{kind}y", model.fitted_for.targets if model.fitted_for else ())
        X, y = features(model, X, f"{kind}X"), table(y, f"{kind}y")
        y = y[0] if y.shape == (1, len(X)) and len(X) > 1 else y
        y = table(y, f"{kind}y", dtype if y.dtype.kind == "f" else np.int64)
        if weights is not None:
            weights = checked_weights(table(weights, "sample_weight", dtype), "sample_weight")
            weights = weights if weights.shape == y.shape and y.size > len(y) else weights.ravel()
        same_length({f"{kind}X": X, f"{kind}y": y, "sample_weight": weights})
        if not len(X):
            raise ValueError(f"{kind}X has no rows")
        _check_batch_first(model, as_rows(X)[:8])
        return cls(as_rows(X), y, weights)

    def take(self, rows: Any) -> Examples:
        return Examples(*[None if array is None else array[rows] for array in self])

    def parts(self, size: int) -> Iterator[Examples]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self.X), size))


def features(model: Module, X: Any, name: str = "X") -> Any:
    """`X` as a checked array: of the model's floats, or of integers if it holds tokens."""
    dtype = _feature_dtype(model, X)
    same_columns(X, name, expected_columns(model))
    for layer in model.modules() if column_names(X) else ():
        same_order(X, name, layer.feature_names)  # such as a scaler, which will only see an array
    given = table(X, name)
    is_whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and not (given[:2] % 1).any())
    if is_whole and given.size and _takes_tokens(model, given[:2], dtype) and not (given % 1).any():
        return _checked_tokens(model, given.astype(np.int64, copy=False), name)
    return given if given.dtype == dtype else table(X if given.dtype.kind == "f" else given, name, dtype)


def _has_scaler(model: Module) -> bool:
    return any(isinstance(layer, Scaler) for layer in model.modules())


def _takes_tokens(model: Module, X: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the model looks its input up in a table, as it cannot do with floats."""
    if _has_scaler(model):
        return False
    X = X[:, None] if X.ndim == 1 else X
    on_floats = _failure(model, X.astype(dtype))
    # Where both fail alike, the type is not the cause. The real call will then say what is.
    return on_floats is not None and str(_failure(model, X.astype(np.int64))) != str(on_floats)


def _checked_tokens(model: Module, X: Any, name: str) -> Any:
    """Try the rows with the highest and the lowest token, so that one out of range stops no run halfway."""
    for position in (X.argmax(), X.argmin()):
        row = position // X[0].size
        error = _failure(model, X[row : row + 1])
        if error and not (_failure(model, X[:1]) and _failure(model, 0 * X[:1])):  # or no token is the cause
            raise ValueError(f"counting from row {row} of {name}: {error}") if row else error
    return X


def _failure(model: Module, X: Any) -> Exception | None:
    try:
        with model.in_mode(training=False), no_grad(), np.errstate(all="ignore"):
            model(X)
    except (IndexError, TypeError, ValueError) as error:
        return error
    return None


def _check_batch_first(model: Module, X: Any) -> None:
    """A layer that takes examples for positions runs, and learns little. It shows in that rows mix."""
    layers: list[Any] = [x for x in model.modules() if isinstance(x, _SEQUENTIAL) and not x.batch_first]
    if not layers or len(X) < 3 or not _mixes_rows(model, X):
        return
    with ExitStack() as stack:
        for layer in layers:
            layer.batch_first = True
            stack.callback(setattr, layer, "batch_first", False)
        is_cause = _mixes_rows(model, X) is False
    if is_cause:
        raise ValueError(
            f"{layers[0]} takes (positions, examples, features), so it reads the rows of X as one sequence: "
            "build it with batch_first=True"
        )


def _mixes_rows(model: Module, X: Any) -> bool | None:
    """Whether the last rows' outputs depend on the rows before them. None if the model does not run."""
    with model.in_mode(training=False), no_grad(), suppress(IndexError, TypeError, ValueError, RuntimeError):
        together, alone = read(model(X)), read(model(X[-2:]))
        return len(together) != len(X) or bool(abs(together[-2:] - alone).max() > 1e-4 * abs(alone).max())
    return None


def as_rows(X: Any) -> Any:
    """A vector of numbers is one feature. A vector of tokens stays as it is."""
    return X[:, None] if X.ndim == 1 and X.dtype.kind == "f" else X


def rows_per_batch(X: Any) -> int:
    limit = MAX_TOKENS if X.dtype.kind != "f" else MAX_PIXELS if X.ndim > 2 else math.inf
    return int(max(1, min(MAX_ROWS, limit / max(1, math.prod(X.shape[1:])))))


def expected_columns(model: Module) -> Columns:
    """The names that the model was fitted on, or else its first layer."""
    first = model[0] if isinstance(model, Sequential) and len(model) else None
    return model.feature_names or (expected_columns(first) if isinstance(first, Module) else ())


def dtype_of(model: Module) -> np.dtype[Any]:
    """The type that a model computes in, and that its data is therefore converted to."""
    if not isinstance(model, Module):
        raise TypeError(f"the model must be an nn.Module, not {model!r}: wrap a function in nn.Sequential")
    floats = {p.dtype for _, p in model._distinct(is_parameter) if p.dtype.kind == "f"}
    return np.result_type(*floats or [np.float64])


def _feature_dtype(model: Module, X: Any) -> np.dtype[Any]:
    """The model's type, unless it has a scaler: in float32, timestamps a minute apart would be equal."""
    dtype = dtype_of(model)
    if dtype == np.float64 or not _has_scaler(model):
        return dtype
    return dtype if isinstance(X, np.ndarray | Tensor) and X.dtype == dtype else np.dtype(np.float64)
