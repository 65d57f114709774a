"""Layers. They take one example per row."""

from .activations import LeakyReLU, ReLU, Sigmoid, Softmax, Softplus, Tanh
from .dropout import Dropout
from .linear import Linear
from .networks import MLP, Sequential
from .scalers import MinMaxScaler, StandardScaler

__all__ = [
    "MLP",
    "Dropout",
    "LeakyReLU",
    "Linear",
    "MinMaxScaler",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "StandardScaler",
    "Tanh",
]
