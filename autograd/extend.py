"""What a library on top of the engine needs to be fast eagerly, and right under `jit`."""

from __future__ import annotations

from typing import Any

from .graph import Node
from .libraries import register_library
from .ops import Operand, Value
from .ops.activations import log_softmax, masked_softmax, relu, sigmoid, softmax, softplus
from .ops.arithmetic import add, divide
from .ops.convolution import conv, conv_transposed
from .ops.functions import exp
from .ops.gaussian import normal_cdf
from .ops.likelihood import class_loss, log_loss, logit_loss
from .ops.linalg import linear
from .ops.normalization import moments, normalize
from .ops.pooling import max_pool, sum_pool
from .ops.reductions import total
from .safety.cells import Cell
from .safety.hosts import Host, check
from .safety.state import peek
from .safety.trails import PROBABILITIES, trail_of
from .safety.variables import differentiating, varies
from .scopes import mark, scope
from .tensor import Tensor

__all__ = [
    "Cell",
    "Host",
    "Operand",
    "check",
    "class_loss",
    "conv",
    "conv_transposed",
    "differentiating",
    "linear",
    "log_loss",
    "log_softmax",
    "logit_loss",
    "mark",
    "masked_softmax",
    "max_pool",
    "moments",
    "normal_cdf",
    "normalize",
    "peek",
    "read",
    "register_library",
    "relu",
    "scope",
    "sigmoid",
    "softmax",
    "softplus",
    "squashed_by",
    "sum_pool",
    "varies",
    "write",
]


def read(x: Any, by: str = "this function") -> Value:
    """As `peek`, to compute with. Inside `grad`, `by` refuses a function of the argument."""
    if varies(x):
        raise TypeError(
            f"{by} works on plain values, and would lose the gradient of the argument that is being "
            "differentiated: use Tensor operations, or pass t.detach() if no gradient is wanted"
        )
    return peek(x)


def write(leaf: Tensor, value: Value) -> None:
    """Set a leaf's value without a copy. It must be fresh, and have the leaf's shape and dtype."""
    leaf.cell.current()
    leaf.cell.restart(value)


def squashed_by(x: Any) -> str | None:
    """Which of "sigmoid" and "softmax" made the Tensor `x`, if either did, by name or spelled out."""
    if (trail := trail_of(x)) and trail.origin in PROBABILITIES and not trail.negated:
        return trail.origin.name
    node = x.node if isinstance(x, Tensor) else None
    while node and node.op and node.op.kind == "move" and len(node.inputs) == 1:
        node = node.inputs[0]
    if not node or node.op is not divide:
        return None
    top, bottom = node.inputs
    below = list(map(_outline, bottom.inputs))
    if bottom.op is add and 1 in below and tuple in map(type, below) and _outline(top) in below:
        return "sigmoid"  # 1 / (1 + e) or e / (1 + e)
    return "softmax" if bottom.op is total and top.op is exp and below == [_outline(top)] else None


def _outline(node: Node) -> Any:
    """A number itself, the inputs of an exponential, and None for anything else."""
    return node.inputs if node.op is exp else node.value if isinstance(node.value, int | float) else None
