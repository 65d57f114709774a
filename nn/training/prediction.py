"""Running a model without training it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from autograd import no_grad
from autograd.extend import differentiating, peek, varies

from ..checks import whole
from ..layers import Linear
from ..module import Module
from .examples import as_rows, features, rows_per_batch


def predict(model: Module, X: Any, batch_size: int | None = None) -> Any:
    """The model's raw outputs, as an array: without dropout or a graph, and a batch of rows at a time.

    A batch has 1024 rows of a table by default, and fewer images or sequences.
    Inside `grad`, outputs that depend on the argument are a Tensor, which passes its gradient on.
    """
    clean = features(model, peek(X))
    size = rows_per_batch(clean) if batch_size is None else whole("batch_size", batch_size)
    X = X.astype(clean.dtype) if varies(X) else clean

    def run(rows: Any) -> Any:
        out = one_output(model(rows))
        return np.atleast_1d(out if varies(out) else peek(out))

    with evaluating(model):
        if X.ndim == 1 and X.dtype.kind == "f":
            first = next((layer for layer in model.modules() if isinstance(layer, Linear)), None)
            if first is not None and first.n_in == len(X) > 1:  # one example, not one feature
                return run(X[None])[0].copy()
        X = as_rows(X)
        parts = [run(X[i : i + size]) for i in range(0, max(len(X), 1), size)]
    if len(parts) > 1 and sum(map(len, parts)) != len(X):
        raise ValueError(
            f"for {size} rows the model returns shape {parts[0].shape}, so batches cannot be joined: "
            "put the examples along its first axis, as h[-1] does for a recurrent layer's state"
        )
    return np.concatenate(parts)


def one_output(out: Any) -> Any:
    if isinstance(out, tuple | dict):
        raise TypeError(
            f"the model returns a {type(out).__name__}, as recurrent and attention layers do, but one array "
            "is needed: pick it in forward, or with a layer such as lambda outputs: outputs[0]"
        )
    return out


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """No dropout, and no graph but, inside `grad`, that of what depends on the argument."""
    with model.in_mode(training=False), ExitStack() as stack:
        if not differentiating():
            stack.enter_context(no_grad())
        for p in model.parameters() if differentiating() else ():
            if p.requires_grad and not varies(p):
                p.requires_grad = False
                stack.callback(setattr, p, "requires_grad", True)
        yield
