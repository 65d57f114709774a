"""What made a model's output. That tells logits from probabilities, and how much work a step is."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from autograd import Tensor, extend


class Work(NamedTuple):
    """What a forward pass computes. Weights do not tell, since each pixel or position uses them again."""

    operations: int
    units: float  # the numbers that those make for each row


def _nodes(output: Any) -> list[Any]:
    """The steps and the leaves that `output` came from."""
    found, pending = {}, [output.node] if isinstance(output, Tensor) else []
    while pending:
        node = pending.pop()
        if node and id(node) not in found:
            found[id(node)] = node
            pending += node.inputs
    return list(found.values())


def work_of(output: Any, rows: int) -> Work:
    steps = [node for node in _nodes(output) if node.op]
    return Work(len(steps), sum(math.prod(node.shape) for node in steps if node.op.kind != "move") / rows)


def weights_behind(output: Any) -> list[Tensor]:
    """The leaves that `output` came from, if they require a gradient and have outlived the forward pass."""
    owners = [node.owner() for node in _nodes(output) if node.requires_grad and not node.op and node.owner]
    return [x for x in owners if isinstance(x, Tensor)]


def _source(x: Any) -> Any:
    """The last step that computed `x`, before any reshaping or indexing."""
    node = x.node if isinstance(x, Tensor) else None
    while node and node.op and node.op.kind == "move" and len(node.inputs) == 1:
        node = node.inputs[0]
    return node if node and node.op else None


def is_affine(x: Any) -> bool:
    """Whether `x` comes straight from a linear layer."""
    return (node := _source(x)) is not None and node.op is extend.linear


def squashing(x: Any) -> str | None:
    """Which of "sigmoid" and "softmax" made `x`, if either did. A softmax over one unit is refused."""
    end = extend.squashed_by(x)
    if end == "softmax" and (node := _source(x)):
        if node.op is extend.softmax:
            units = math.prod(node.shape[axis] for axis in node.params["axis"])
        else:  # spelled out as a quotient
            units = (
                math.prod(node.shape) // max(1, math.prod(node.inputs[-1].shape)) if node.inputs[1:] else 0
            )
        if units == 1:
            raise ValueError(
                "the output is a softmax over one unit, which is always 1 and cannot learn: "
                "use a sigmoid for one output, or give the softmax an output per class"
            )
    return end


def require_logits(x: Any, loss: str) -> None:
    if end := squashing(x):
        raise ValueError(
            f"{loss} takes logits, but the model ends in a {end}, which would be applied twice: "
            f"pass what went into the {end}"
        )
