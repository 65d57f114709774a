"""Messages that say what to write, for slips in a training loop and in calls of other libraries."""

from __future__ import annotations

import dis
import inspect
import sys
from types import FrameType

from ..graph import Node
from .errors import is_library, name_of, package_of, users_frame

_UPDATE = "update it in place, as in `with no_grad(): {0} -= lr * {0}.grad`"
_MAKE = "make it as `Tensor(0.01 * array, requires_grad=True)`, with the arithmetic inside"
_COPY = dis.opmap["COPY"]


def is_being_updated() -> bool:
    """Whether the `.data` that is being read is the left side of `-=`, which NumPy would call read-only."""
    frame = sys._getframe(3)
    return frame.f_code.co_code[frame.f_lasti - 2] == _COPY


def no_longer_a_leaf(tensor: object) -> str:
    name = name_of(tensor.cell.node, tensor) or "t"  # type: ignore[attr-defined]
    return (
        f"{name} is not a leaf: it was computed from a Tensor that requires a gradient, so its .data is "
        f"read-only. If it is a parameter, {_MAKE}, and {_UPDATE.format(name)}; otherwise use {name}.detach()"
    )


def released(node: Node) -> str:
    """For a backward pass that has come to `node`, which an earlier one has let go of."""
    problem = "an earlier backward() has released this graph"
    advice = "compute the result again, or call the first one as backward(retain_graph=True)"
    frame = users_frame()
    for name, x in [*frame.f_locals.items(), *frame.f_globals.items()] if _varying(node) else ():
        held = step = getattr(x.cell, "node", None) if hasattr(type(x), "cell") and name[0] != "_" else None
        while step and step.order > node.order and _varying(step):
            step = _varying(step)[0]
        if step is node and held is node:
            return f"{problem}: {advice}. If {name} is a parameter, it is no longer a leaf: {_MAKE}"
        if step is node and held and held.op is node.op:
            return (
                f"{name} is no longer a leaf: `{name} = {name} - ...` makes a new Tensor from the old, "
                f"and {problem}. Instead, {_UPDATE.format(name)}, and set `{name}.grad = None`"
            )
    return f"{problem}: {advice}"


def _varying(node: Node) -> list[Node]:
    """The one input with a gradient, of a step that shifts or scales it by a constant."""
    inputs = [x for x in node.inputs if x.requires_grad]
    is_plain = node.op is not None and node.op.symbol in ("+", "-", "*", "/") and len(inputs) == 1
    return inputs if is_plain and inputs[0].shape == node.shape else []


def library_call() -> tuple[str, str] | None:
    """The function of another library that the user called, if that is where we are, and what to write."""
    frame: FrameType | None = users_frame()
    assert frame
    package, called = package_of(frame), None
    if "-packages" not in frame.f_code.co_filename:
        return None
    while frame and (package_of(frame) == package or is_library(frame)):
        called, frame = _public_name(frame) or called, frame.f_back
    if package == "scipy":
        return called or package, "its namesake in autograd.scipy if there is one, or else a @primitive"
    return called or package, "t.data for the plain value, or [t.item() for t in losses] for a list"


def _public_name(frame: FrameType) -> str | None:
    name, module, variables = frame.f_code.co_name, frame.f_globals["__name__"], frame.f_locals
    if "<locals>" in frame.f_code.co_qualname:  # a decorator's wrapper, which holds the function
        wrapped = [x for x in map(variables.get, frame.f_code.co_freevars) if inspect.isfunction(x)]
        if not wrapped:
            return None
        name, module = wrapped[0].__name__, wrapped[0].__module__
    owner = variables.get("self")
    label = getattr(owner, "name", None) if module.startswith("scipy") else None  # of a distribution
    holder = [] if owner is None else [label if isinstance(label, str) else type(owner).__name__]
    parts = [part for part in (*module.split("."), *holder) if not part.startswith("_")]
    return None if name.startswith("_") else ".".join([*parts, name])
