"""The operations, a file per family. They know NumPy, and nothing of Tensors."""

from . import (
    activations,
    arithmetic,
    arranging,
    functions,
    indexing,
    likelihood,
    linalg,
    logic,
    matrices,
    products,
    reductions,
    scans,
    selection,
    shape,
    statistics,
    trigonometry,
    updates,
)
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
    "arranging",
    "functions",
    "indexing",
    "likelihood",
    "linalg",
    "logic",
    "matrices",
    "products",
    "reductions",
    "scans",
    "selection",
    "shape",
    "statistics",
    "trigonometry",
    "updates",
]
