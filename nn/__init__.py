"""Layers, losses, optimizers and training, on top of `autograd`."""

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
from .metrics import accuracy
from .module import Module, Parameter
from .networks import MLP, Sequential
from .optimizers import SGD, Adam, Optimizer
from .randomness import seed

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "Dropout",
    "LeakyReLU",
    "Linear",
    "Module",
    "Optimizer",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "accuracy",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "half_squared_error",
    "init",
    "leaky_relu",
    "log_softmax",
    "mse",
    "relu",
    "seed",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
]
