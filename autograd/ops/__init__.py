"""The operations, a file per family. They know NumPy, and nothing of Tensors."""

from . import (  # noqa: F401 (importing a family declares it)
    activations,
    arithmetic,
    arranging,
    creation,
    einsum,
    functions,
    indexing,
    likelihood,
    linalg,
    logic,
    matrices,
    norms,
    products,
    reductions,
    results,
    scans,
    selection,
    shape,
    statistics,
    trigonometry,
    updates,
    views,
)
from .base import NO_PARAMS, NUMPY, OPS, Op, Params, Value
from .operand import Operand

__all__ = ["NO_PARAMS", "NUMPY", "OPS", "Op", "Operand", "Params", "Value"]
