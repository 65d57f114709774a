"""What a picture shows, before anything is said about where or in which colour."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from .. import inspection
from ..formulas.naming import Graph
from ..graph import Node
from ..ops import Value
from ..ops.indexing import getitem
from ..ops.linalg import matmul
from ..ops.reductions import mean, total
from ..ops.shape import transpose
from ..ops.updates import setitem
from . import notation, readings
from .folding import Layer, Span, layers_of, outline

Kind = Literal["parameter", "data", "intermediate", "operation", "layer", "fold", "derivative"]
Role = Literal["text", "gradient", "fault", "vanishing"]

MOST_OPERANDS = 6  # leaves drawn for one step; `np.stack` may have thousands
MOST_AT_A_BLOCK = 4  # leaves, and other values, drawn for one block
MOST_LABELLED = 64  # the operands of a step whose local derivatives are worked out
LABEL_WIDTH = 34  # characters
LONGEST_NAME = 48


@dataclass(eq=False)
class Item:
    """A shape with text in it: a value, an operation, or a block of many."""

    id: str
    kind: Kind
    title: str
    shape: str = ""
    lines: list[tuple[Role, str]] = field(default_factory=list)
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
    derivative: notation.Derivative | None = None
    label: Item | None = None


@dataclass(eq=False)
class Stage:
    """An operation or a block, with the arrows into it and out of it."""

    item: Item
    inputs: list[Link] = field(default_factory=list)
    outputs: list[Link] = field(default_factory=list)

    def items(self) -> list[Item]:
        labels = [link.label for link in self.inputs if link.label]
        return [
            *[link.source for link in self.inputs],
            self.item,
            *labels,
            *[link.target for link in self.outputs],
        ]


@dataclass(frozen=True)
class Options:
    backward: bool
    depth: int | None
    max_steps: int | None
    vanishing: float


class Scene:
    """`stages` in the order in which they ran, the card of the `result`, and `notes` on what is left out."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.options = graph, options
        self.gradient = inspection.gradients(graph.root, options.backward)
        self.uses = Counter(x for inputs in graph.inputs.values() for x in inputs)
        self.transposes = {node for inputs in self._products() for node in inputs if self._is_inlined(node)}
        self.steps = [node for node in graph.nodes if graph.inputs[node] and node not in self.transposes]

        layers = layers_of(self.steps)
        collapsed = [layer for layer in layers if layer.depth == options.depth]
        self._boxes = [layer for layer in layers if options.depth is None or layer.depth < options.depth]
        self._spans = outline(self.steps, collapsed, options.max_steps)
        self._span_of = {step: span for span in self._spans for step in self.steps[span.start : span.stop]}
        self._names = _distinct(graph)
        taken = set(self._names.values())
        self.g = "δ" if "g" in taken else "g"  # what the labels call the upstream gradient
        self._spare_names = (name for i in itertools.count(1) if (name := f"t{i}") not in taken)
        self._ids = (f"n{i}" for i in itertools.count())
        self._cards: dict[Node, Item] = {}
        self._stages = {span: Stage(self._block(span)) for span in self._spans}

        for span in self._spans:
            if span.kind == "step":
                self._connect_step(span)
            self._card(self.steps[span.stop - 1])
        for span in self._spans:  # after the steps, because a block points to the leaves that they show
            if span.kind != "step":
                self._connect_block(span)
        self.result = self._card(graph.root)
        self.stages = list(self._stages.values())
        for stage in self.stages:
            for link in stage.inputs:
                if link.flows and stage.item.node:
                    self._label_backward(link, stage.item.node)
        self.notes = self._notes()

    # Names

    def name(self, node: Node) -> str:
        """What the picture calls `node`; a name is made up for it if need be."""
        if node in self.transposes:
            return f"{self.name(self.source(node))}.T"
        node = self.graph.first_use.get(node, node)
        if self.is_constant(node):
            return readings.number(node.value)
        if node not in self._names:
            self._names[node] = next(self._spare_names)
        return self._names[node]

    def is_constant(self, node: Node) -> bool:
        """A bare number, which is written into its operation."""
        plain = node.op is None and not (node.shape or node.owner or node.requires_grad)
        return plain and node not in self.graph.names and node is not self.graph.root

    def _products(self) -> Iterable[tuple[Node, ...]]:
        return (inputs for node, inputs in self.graph.inputs.items() if node.as_written()[0] is matmul)

    def _is_inlined(self, node: Node) -> bool:
        """`X @ W.T` reads better as one step than as two."""
        flips = node.as_written()[0] is transpose and node.params["axes"] == (1, 0)
        return flips and self.uses[node] == 1 and node not in self.graph.names and not node.scopes

    def source(self, operand: Node) -> Node:
        """The node that the arrow for `operand` starts from."""
        return self.graph.inputs[operand][0] if operand in self.transposes else operand

    # Values

    def _card(self, node: Node) -> Item:
        if node in self._cards:
            return self._cards[node]
        span = self._span_of.get(node)
        kind: Kind = "intermediate" if span else "parameter" if node.requires_grad else "data"
        named = node in self.graph.names
        shape = notation.dimensions(node.shape)
        card = Item(next(self._ids), kind, self.name(node), shape, self._readings(node), (), named, node)
        self._cards[node] = card
        if span:
            stage = self._stages[span]
            card.layers = stage.item.layers
            stage.outputs.append(self._link(stage.item, card, node.requires_grad))
        return card

    def _readings(self, node: Node) -> list[tuple[Role, str]]:
        lines: list[tuple[Role, str]] = []
        value, grad = node.known_value(), self.gradient(node)
        if value is not None:
            lines.append(("text", readings.summary(value)))
        if fault := readings.fault(value):
            lines.append(("fault", f"{fault} value"))
        if grad is None or not grad.size:
            return lines
        if fault := readings.fault(grad):
            return [*lines, ("fault", f"{fault} grad")]
        lines.append(("gradient", f"grad {readings.gradient_summary(grad)}"))
        if self._vanishes(grad):
            lines.append(("vanishing", "vanishing" if grad.any() else "zero grad"))
        return lines

    def _vanishes(self, grad: Value) -> bool:
        return grad is not None and readings.norm(grad) < self.options.vanishing

    # Operations and blocks

    def _block(self, span: Span) -> Item:
        around = tuple(box for box in self._boxes if box.start <= span.start and span.stop <= box.stop)
        if span.kind == "step":
            return Item(next(self._ids), "operation", "", layers=around, node=self.steps[span.start])
        item = Item(next(self._ids), span.kind, span.label, layers=around)
        inside = self.steps[span.start : span.stop]
        size = _count(len(inside), "operation")
        if span.kind == "fold":
            item.title = f"{_count(span.repeats, 'repeat')} folded" if span.repeats else f"{size} folded"
            signs = list(dict.fromkeys(notation.symbol(step.as_written()[0]) for step in inside))
            item.lines.append(("text", ", ".join(signs[:4] + ["…"] * (len(signs) > 4))))
        if span.repeats:
            item.lines.append(("text", f"{size} in all"))
        return item

    def _link(self, source: Item, target: Item, flows: bool, position: int | None = None) -> Link:
        return Link(next(self._ids), source, target, flows and self.options.backward, position)

    def _connect_step(self, span: Span) -> None:
        stage, node = self._stages[span], self.steps[span.start]
        operands = self.graph.inputs[node]
        sources = [(i, self.source(x)) for i, x in enumerate(operands) if not self.is_constant(x)]
        if len(sources) > MOST_OPERANDS:
            sources = self._thin_out(stage, sources)
        for i, source in sources:
            flows = source.requires_grad and node.requires_grad
            stage.inputs.append(self._link(self._card(source), stage.item, flows, i))
        plain = len(sources) == len(operands) and self.transposes.isdisjoint(operands)
        stage.item.title, *rest = notation.label(node, self.operand_names(node), plain)
        stage.item.lines = [("text", line) for line in rest]

    def _label_backward(self, link: Link, node: Node) -> None:
        operands, i, lines = self.graph.inputs[node], link.position, [f"its share of {self.g}"]
        if i is not None and len(operands) <= MOST_LABELLED:
            local = link.derivative = notation.Derivative(node, i, operands[i] in self.transposes)
            lines = local.lines(self.name, self.g, LABEL_WIDTH)
            if local.is_factor and operands[i].shape != node.shape:
                lines.append("summed")
            elif node.as_written()[0] in (total, mean) and operands[i].shape != node.shape:
                lines.append("to each entry")
            elif local.is_factor and not node.shape and not local.is_constant:
                lines.append(f"= {self.g} × {readings.factor(inspection.share(node, i, 1))}")
        link.label = Item(f"{link.id}_label", "derivative", lines[0])
        link.label.lines = [("gradient", line) for line in lines[1:]]

    def operand_names(self, node: Node) -> list[str]:
        operands = self.graph.inputs[node]
        if len(operands) > MOST_OPERANDS and node.as_written()[0] not in (getitem, setitem):
            return [*map(self.name, operands[:2]), "…", self.name(operands[-1])]
        return [self.name(x) for x in operands]

    def _thin_out(self, stage: Stage, sources: list[tuple[int, Node]]) -> list[tuple[int, Node]]:
        """Keep the operands at both ends and those that are drawn anyway. One arrow does for many others."""
        kept, others = sources[:2], []
        for i, source in sources[2:-1]:
            if source in self._cards and len(kept) < len(self._cards):
                kept.append((i, source))
            else:
                others.append(source)
        leaves = self._link_from_blocks(stage, others)
        if leaves:
            more = Item(next(self._ids), "fold", _count(len(leaves), "more input"))
            more.lines = self._faults(leaves)
            stage.inputs.append(self._link(more, stage.item, any(x.requires_grad for x in leaves)))
        return [*kept, sources[-1]]

    def _link_from_blocks(self, stage: Stage, sources: list[Node]) -> list[Node]:
        """Draw one arrow from each stage that computed some of `sources`. Return the rest: the leaves."""
        flows: dict[Span, bool] = {}
        for source in sources:
            if span := self._span_of.get(source):
                flows[span] = flows.get(span, False) or source.requires_grad
        stage.inputs += [self._link(self._stages[span].item, stage.item, flows[span]) for span in flows]
        return [source for source in sources if source not in self._span_of]

    def _connect_block(self, span: Span) -> None:
        stage, inside = self._stages[span], self.steps[span.start : span.stop]
        used = dict.fromkeys(self.source(x) for step in inside for x in self.graph.inputs[step])
        sources = [x for x in used if self._span_of.get(x) is not span and not self.is_constant(x)]
        drawn = [x for x in sources if x in self._span_of]
        if len(drawn) > MOST_AT_A_BLOCK:
            drawn = [x for x in drawn if x in self._cards]
        leaves = self._link_from_blocks(stage, [x for x in sources if x not in drawn])
        own = {x for x in leaves if x.requires_grad and span.kind == "layer" and x not in self._cards}
        others = [x for x in leaves if x not in own]
        for few in (others, [x for x in others if x in self._cards], []):
            if len(few) <= MOST_AT_A_BLOCK:
                break
        for source in drawn + few:
            stage.inputs.append(self._link(self._card(source), stage.item, source.requires_grad))
        if own:
            stage.item.lines.append(("text", _count(sum(math.prod(x.shape) for x in own), "parameter")))
        if len(others) > len(few):
            stage.item.lines.append(("text", _count(len(others) - len(few), "more input")))
        stage.item.lines += self._faults([x for x in inside + leaves if x not in self._cards])
        if any(self._vanishes(self.gradient(x)) for x in own):
            stage.item.lines.append(("vanishing", "vanishing inside"))

    def _faults(self, nodes: list[Node]) -> list[tuple[Role, str]]:
        """Folding must not hide where things went wrong."""
        found = {readings.fault(x) for node in nodes for x in (node.known_value(), self.gradient(node))}
        return [("fault", f"{fault} inside") for fault in ("NaN", "infinite") if fault in found]

    def _notes(self) -> list[str]:
        notes = []
        if folded := sum(span.stop - span.start for span in self._spans if span.kind == "fold"):
            notes.append(
                f"{folded:,} of {len(self.steps):,} operations are folded; a larger max_steps shows more."
            )
        if any(node.known_value() is None for node in self._cards):
            notes.append(
                "Large arrays that were released show no values; backward(retain_graph=True) keeps them."
            )
        return notes


def _count(n: int, thing: str) -> str:
    return f"{n:,} {thing}{'' if n == 1 else 's'}"


def _distinct(graph: Graph) -> dict[Node, str]:
    """The nodes' names, numbered where a loop has given one name to many."""
    uses, seen = Counter(graph.names.values()), Counter[str]()
    names = {}
    for node in graph.nodes:
        if (name := graph.names.get(node)) is not None:
            seen[name] += 1
            names[node] = notation.shortened(name, LONGEST_NAME) + (
                f"#{seen[name]}" if uses[name] > 1 else ""
            )
    return names
