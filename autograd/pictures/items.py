"""The parts of a picture."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ..graph import Node
from .folding import Layer
from .notation import Derivative

Kind = Literal["parameter", "data", "intermediate", "operation", "layer", "fold", "derivative"]
Role = Literal["text", "value", "gradient", "value fault", "gradient fault", "vanishing"]
Line = tuple[Role, str]


@dataclass(eq=False)
class Item:
    """A shape with text in it: the card of a `node`'s value, an operation, or a block of many."""

    id: str
    kind: Kind
    title: str
    shape: str = ""
    lines: list[Line] = field(default_factory=list)
    layers: tuple[Layer, ...] = ()  # the boxes round a stage and its results, outermost first
    named: bool = True  # false if we made the title up
    node: Node | None = None


@dataclass(eq=False)
class Link:
    """An arrow. Where a gradient `flows` back along it to an operand, a `label` gives the derivative."""

    id: str
    source: Item
    target: Item
    flows: bool
    position: int | None = None  # which of the operation's inputs it is
    derivative: Derivative | None = None
    label: Item | None = None


@dataclass(eq=False)
class Stage:
    """One `operation` or a block of many, with the arrows into it and out of it."""

    item: Item
    steps: list[Node]
    nodes: list[Node]  # the steps, and what is inlined into them
    operation: Node | None = None
    contents: str = ""  # in words
    inputs: list[Link] = field(default_factory=list)
    outputs: list[Link] = field(default_factory=list)

    def items(self) -> list[Item]:
        labels = [link.label for link in self.inputs if link.label]
        sources, results = [x.source for x in self.inputs], [x.target for x in self.outputs]
        return [*sources, self.item, *labels, *results]
