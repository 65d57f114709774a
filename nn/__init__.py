"""Layers, losses, optimizers and training, on top of `autograd`."""

import importlib
from typing import TYPE_CHECKING, Any

from autograd.extend import register_library

from . import init
from .functions import leaky_relu, log_softmax, relu, sigmoid, softmax, softplus, tanh
from .layers import Dropout, LeakyReLU, Linear, ReLU, Sigmoid, Softmax, Softplus, Tanh
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    half_squared_error,
    mse,
)
from .metrics import accuracy, r2
from .module import Module, Parameter
from .networks import MLP, Sequential
from .optimizers import SGD, Adam, Optimizer
from .randomness import seed

if TYPE_CHECKING:
    from . import sklearn as sklearn
    from .data import batches, kfold, split
    from .diagnosis import Diagnosis
    from .history import History
    from .prediction import predict
    from .saving import load, save
    from .scalers import MinMaxScaler, StandardScaler
    from .training import TrainingWarning, fit
    from .validation import Scores, cross_validate

register_library(__name__)

# These are loaded on first use, so that importing the layers stays quick.
_MODULES = {
    "data": ["batches", "kfold", "split"],
    "diagnosis": ["Diagnosis"],
    "history": ["History"],
    "prediction": ["predict"],
    "saving": ["load", "save"],
    "scalers": ["MinMaxScaler", "StandardScaler"],
    "training": ["TrainingWarning", "fit"],
    "validation": ["Scores", "cross_validate"],
}

__all__ = [
    "Adam",
    "Diagnosis",
    "Dropout",
    "History",
    "LeakyReLU",
    "Linear",
    "MLP",
    "MinMaxScaler",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "SGD",
    "Scores",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "StandardScaler",
    "Tanh",
    "TrainingWarning",
    "accuracy",
    "batches",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "cross_validate",
    "fit",
    "half_squared_error",
    "init",
    "kfold",
    "leaky_relu",
    "load",
    "log_softmax",
    "mse",
    "predict",
    "r2",
    "relu",
    "save",
    "seed",
    "sigmoid",
    "softmax",
    "softplus",
    "split",
    "tanh",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "sklearn":
            return importlib.import_module("nn.sklearn")
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"nn.{module}"), name)
        raise AttributeError(f"module 'nn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
