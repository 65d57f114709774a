"""The arguments that `grad` and its relatives are differentiating just now."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from ..graph import Node, ancestors

T = TypeVar("T")
_VARIABLES: ContextVar[tuple[Node, ...]] = ContextVar("variables", default=())  # oldest first


def with_variables(nodes: list[Node], function: Callable[..., T], *args: object) -> T:
    token = _VARIABLES.set((*_VARIABLES.get(), *nodes))
    try:
        return function(*args)
    finally:
        _VARIABLES.reset(token)


def differentiating() -> bool:
    """Whether the caller runs inside a function that is being differentiated."""
    return bool(_VARIABLES.get())


def varies(x: object) -> bool:
    """Whether `x` is a Tensor that depends on such a function's argument."""
    variables = _VARIABLES.get()
    if not variables or not isinstance(root := getattr(x, "node", None), Node):
        return False
    first = variables[0].order
    found = ancestors([root], lambda node: node.inputs if node.requires_grad and node.order > first else ())
    return root.requires_grad and not set(variables).isdisjoint(found)
