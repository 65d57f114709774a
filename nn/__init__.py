"""Layers, losses, optimizers and training, on top of `autograd`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import installation  # noqa: F401  # first, to say why if `autograd` is not ours

# isort: split
from autograd.extend import register_library

from . import init, randomness, schedules
from .functions import gelu, leaky_relu, log_softmax, one_hot, relu, sigmoid, silu, softmax, softplus, tanh
from .images import avg_pool2d, conv1d, conv2d, max_pool2d
from .layers import (
    GELU,
    GRU,
    LSTM,
    MLP,
    RNN,
    AdaptiveAvgPool2d,
    AvgPool2d,
    BatchNorm1d,
    BatchNorm2d,
    Conv1d,
    Conv2d,
    ConvTranspose2d,
    Dropout,
    Embedding,
    Flatten,
    Identity,
    LayerNorm,
    LeakyReLU,
    Linear,
    LSTMCell,
    MaxPool2d,
    MinMaxScaler,
    MultiheadAttention,
    ReLU,
    Sequential,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    StandardScaler,
    Tanh,
    layer_norm,
    scaled_dot_product_attention,
)
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    half_squared_error,
    hinge_loss,
    huber_loss,
    l1_loss,
    mse,
)
from .metrics import accuracy, r2
from .module import Module, Parameter
from .optimizers import SGD, Adam, AdamW, Optimizer, RMSprop, clip_grad_norm_
from .randomness import seed

if TYPE_CHECKING:
    from . import sklearn as sklearn
    from .saving import load, save
    from .training.data import batches, kfold, split
    from .training.diagnosis import Diagnosis
    from .training.fitting import TrainingWarning, fit
    from .training.history import History
    from .training.objective import evaluate
    from .training.prediction import predict
    from .training.probing import layer_report
    from .training.report import LayerReport
    from .training.validation import Scores, cross_validate

register_library(
    __name__,
    state_advice='Declare it in its Module\'s class, as buffers = ("{name}",)',
    generator=randomness.generator,
)

# These are loaded on first use, so that importing the layers stays quick.
_MODULES = {
    "training.data": ["batches", "kfold", "split"],
    "training.diagnosis": ["Diagnosis"],
    "training.history": ["History"],
    "training.objective": ["evaluate"],
    "training.prediction": ["predict"],
    "saving": ["load", "save"],
    "training.fitting": ["TrainingWarning", "fit"],
    "training.probing": ["layer_report"],
    "training.report": ["LayerReport"],
    "training.validation": ["Scores", "cross_validate"],
}

# A pickle names a class by its module. Those of version 0.1 name these, whose classes are all found here.
for _former in ("diagnosis", "history", "networks", "scalers", "validation"):
    sys.modules[f"nn.{_former}"] = sys.modules[__name__]

__all__ = [
    "Adam",
    "AdamW",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "Diagnosis",
    "Dropout",
    "Embedding",
    "Flatten",
    "GELU",
    "GRU",
    "History",
    "Identity",
    "LSTM",
    "LSTMCell",
    "LayerNorm",
    "LayerReport",
    "LeakyReLU",
    "Linear",
    "MLP",
    "MaxPool2d",
    "MinMaxScaler",
    "Module",
    "MultiheadAttention",
    "Optimizer",
    "Parameter",
    "RMSprop",
    "RNN",
    "ReLU",
    "SGD",
    "Scores",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "StandardScaler",
    "Tanh",
    "TrainingWarning",
    "accuracy",
    "avg_pool2d",
    "batches",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm_",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "cross_validate",
    "evaluate",
    "fit",
    "gelu",
    "half_squared_error",
    "hinge_loss",
    "huber_loss",
    "init",
    "kfold",
    "l1_loss",
    "layer_norm",
    "layer_report",
    "leaky_relu",
    "load",
    "log_softmax",
    "max_pool2d",
    "mse",
    "one_hot",
    "predict",
    "r2",
    "relu",
    "save",
    "scaled_dot_product_attention",
    "schedules",
    "seed",
    "sigmoid",
    "silu",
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
