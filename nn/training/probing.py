"""`layer_report`: one training step's forward and backward pass, watched layer by layer and then undone."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import peek

from ..layers import Sequential
from ..layers.scalers import Scaler
from ..members import function_name, search
from ..module import Module, is_parameter
from .examples import Examples, expected_columns, rows_per_batch
from .fitting import scalers_fitted
from .objective import Loss, Objective
from .report import LayerReport, LayerStats, Values

# Where an activation's slope is under 4% of its greatest.
_SATURATED: dict[str, Callable[[Any], Any]] = {
    "tanh": lambda a: abs(a) > 0.98,
    "sigmoid": lambda a: abs(a - 0.5) > 0.49,
}
_CAN_DIE = ("relu", "leakyrelu")


def layer_report(model: Module, X: Any, y: Any, *, loss: Loss | None = None) -> LayerReport:
    """What each layer's outputs and their gradients look like in a training step, and what looks wrong.

    Print the result, or `plot()` its histograms. It takes one batch of rows, spread evenly over the data,
    and `fit`'s loss. The model is left as it was.
    """
    data = Examples.read(model, X, y)
    batch = data.take(np.linspace(0, len(data.X) - 1, min(len(data.X), rows_per_batch(data.X))).astype(int))
    with ExitStack() as stack, np.errstate(all="ignore"):
        _undo_at_exit(model, stack)
        stack.enter_context(scalers_fitted(model, data.X, expected_columns(model)))
        objective = Objective(model, data, loss)
        objective.loss_of_constant(objective.sample, data)
        watched = _watch(model, stack)
        with model.in_mode(training=True), model.repeatable():
            value = objective(model(batch.X), batch.y, None)
        if getattr(value, "requires_grad", False):
            value.backward()
        layers, channels_first = [], False
        for (path, kind), (params, outputs) in watched.items():
            if weights := [p.ndim for p in params if p.ndim > 1]:
                channels_first = max(weights) > 2  # a convolution's units are its channels
            layers.append(_stats(path, kind, params, outputs, channels_first))
        unused = [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None]
    return LayerReport(layers, objective.name, float(peek(value).item()), len(batch.X), unused)


def _undo_at_exit(model: Module, stack: ExitStack) -> None:
    for p in model.parameters():
        stack.callback(setattr, p, "grad", p.grad)
        p.grad = None
    for module in model.modules():
        if isinstance(module, Scaler) and module.offset is None:
            stack.callback(module.reset_parameters)
        for name in module.buffers:
            stack.callback(setattr, module, name, copy.copy(getattr(module, name, None)))


def _watch(model: Module, stack: ExitStack) -> dict[tuple[str, str], tuple[list[Tensor], list[Any]]]:
    """Until `stack` closes, collect each layer's parameters and outputs by its path and kind, as they run."""
    watched: dict[tuple[str, str], tuple[list[Tensor], list[Any]]] = {}

    def watching(f: Callable[..., Any], path: str, kind: str, params: list[Tensor]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            out = f(*args, **kwargs)
            if first := next(search([("", out)], lambda x: isinstance(x, Tensor | np.ndarray)), None):
                watched.setdefault((path, kind), (params, []))[1].append(first.item)
            return out

        return call

    for path, module in model.named_modules():
        own = [found.item for found in search(module._attributes(), is_parameter)]
        if isinstance(module, Sequential):
            stack.callback(setattr, module, "layers", module.layers)
            module.layers = [
                f if isinstance(f, Module) else watching(f, f"{path}.{i}".lstrip("."), function_name(f), [])
                for i, f in enumerate(module.layers)
            ]
        elif own or next(module.children(), None) is None:
            attributes = vars(module)
            if "forward" in attributes:
                stack.callback(attributes.update, forward=attributes["forward"])
            stack.callback(attributes.pop, "forward")
            attributes["forward"] = watching(module.forward, path, type(module).__name__, own)
    return watched


def _stats(
    path: str, kind: str, params: list[Tensor], outputs: list[Any], channels_first: bool
) -> LayerStats:
    """A layer that ran several times has its outputs pooled."""
    arrays = [np.atleast_2d(np.asarray(peek(x), float)) for x in outputs]
    grads = [g for x in outputs if isinstance(x, Tensor) and (g := x.grad) is not None]
    values = np.concatenate([a.ravel() for a in arrays])
    gradients = Values(np.concatenate([g.ravel() for g in grads]).astype(float)) if grads else None
    units = [np.moveaxis(a, 1 if channels_first else -1, 0) for a in arrays]
    units = [a.reshape(len(a), -1) for a in units]
    activation = kind.partition("(")[0].lower().replace("_", "")
    return LayerStats(
        path=path,
        kind=kind,
        shape=outputs[0].shape,
        parameters=sum(p.size for p in params),
        activations=Values(values),
        gradients=gradients,
        dead=_dead(units) if activation in _CAN_DIE else None,
        saturated=float(_SATURATED[activation](values).mean()) if activation in _SATURATED else None,
        alike=bool(params) and all(len(a) > 1 and (a == a[0]).all() for a in units),
    )


def _dead(calls: list[Any]) -> float:
    """The share of the units that no example has made positive."""
    return float(np.mean(np.concatenate([~(units > 0).any(1) for units in calls])))
