"""The operations, a file per family. They know NumPy, and nothing of Tensors."""

from . import (  # noqa: F401 (importing a family declares it)
    activations,
    arithmetic,
    arranging,
    convolution,
    creation,
    decompositions,
    einsum,
    functions,
    gaussian,
    indexing,
    likelihood,
    linalg,
    logic,
    matrices,
    normalization,
    norms,
    numerics,
    pooling,
    products,
    reductions,
    results,
    scans,
    selection,
    shape,
    statistics,
    summaries,
    trigonometry,
    updates,
    views,
)
from .base import NO_PARAMS, NUMPY, OPS, Op, Params, Value
from .operand import Operand

__all__ = ["NO_PARAMS", "NUMPY", "OPS", "Op", "Operand", "Params", "Value"]
