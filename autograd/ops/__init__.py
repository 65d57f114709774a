"""The operations, a file per family. They know NumPy, and nothing of Tensors."""

from . import activations, arithmetic, functions, indexing, likelihood, linalg, logic, reductions, shape
from .base import NUMPY, OPS, Op, Params, Value
from .operand import Operand

__all__ = [
    "NUMPY",
    "OPS",
    "Op",
    "Operand",
    "Params",
    "Value",
    "activations",
    "arithmetic",
    "functions",
    "indexing",
    "likelihood",
    "linalg",
    "logic",
    "reductions",
    "shape",
]
