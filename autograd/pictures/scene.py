"""What a picture shows, before anything is said about where or in which colour."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from .. import inspection
from ..formulas.naming import Graph
from ..graph import Node
from . import notation, readings
from .alarms import Alarms
from .folding import SCAN, Outline, Span, layers_of
from .gradients import Gradients
from .items import Item, Kind, Line, Link, Stage
from .neurons import network_in
from .notation import count
from .steps import Steps

MAX_OPERANDS = 6  # leaves drawn for one step; `np.stack` may have thousands
MAX_BLOCK_INPUTS = 4  # leaves, and other values, drawn for one block
MAX_FOLD_RESULTS = 2  # drawn for one step that takes a value from every round
MAX_LABELLED_OPERANDS = 64  # of a step whose local derivatives are worked out
LABEL_WIDTH = 34  # characters


@dataclass(frozen=True)
class Options:
    backward: bool
    depth: int | None
    max_steps: int | None
    only_named: bool
    vanishing: float


class Scene:
    """`stages` in the order in which they ran, the `cards` of values, and `notes` on what is left out."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.graph, self.options = graph, options
        self.steps = steps = Steps(graph, options.only_named)
        self.gradient = Gradients(steps, options.backward)
        self._alarms = Alarms(steps, self.gradient, options.vanishing)
        self._ids = (f"n{i}" for i in itertools.count())
        self.cards: dict[Node, Item] = {}

        self._layers = layers_of(steps)
        is_large = options.max_steps is not None and len(steps.nodes) > options.max_steps
        if not self._layers and (is_large or options.depth is not None):
            self._layers = network_in(steps)
        spans = Outline(steps, self._layers, options.depth, options.max_steps).spans
        self.stages = [self._stage(span) for span in spans]
        self._stage_of = {x: stage for stage in self.stages for x in stage.nodes if x not in steps.inlined}

        for stage in self.stages:
            if stage.operation:
                self._connect_operation(stage, stage.operation)
            for result in steps.results(stage.steps[-1]):
                self._card(result)
        self.results = [self._card(root) for root in graph.roots]
        blocks = [stage for stage in self.stages if not stage.operation]
        for stage in blocks:  # after the operations, because a block points to the leaves that they show
            self._connect_block(stage)
        for stage in blocks:
            stage.item.lines += self._hidden_alarms(stage.nodes + steps.sources(stage.nodes))
        self.notes = self._notes(spans)

    # Values

    def _card(self, node: Node) -> Item:
        if node in self.cards:
            return self.cards[node]
        stage = self._stage_of.get(node)
        kind: Kind = "intermediate" if stage else "parameter" if node.requires_grad else "data"
        card = Item(next(self._ids), kind, self.steps.name(node), readings.dimensions(node.shape), node=node)
        card.lines, card.named = self._readings(node), card.title != self.graph.made_up.get(node)
        self.cards[node] = card
        if stage:
            card.layers = stage.item.layers
            stage.outputs.append(self._link(stage.item, card, node.requires_grad))
        return card

    def _readings(self, node: Node) -> list[Line]:
        lines: list[Line] = []
        value, grad = node.known_value(), self.gradient(node)
        if value is not None:
            lines.append(("value", readings.summary(value)))
        if fault := self._alarms.values.get(node):
            lines.append(("value fault", f"{fault} value"))
        elif readings.fault(value) == "NaN" and "NaN" not in lines[0][1]:
            lines.append(("value", "and NaN"))
        if grad is None or not grad.size:
            return lines
        if fault := self._alarms.gradients.get(node):
            return [*lines, ("gradient fault", f"{fault} grad")]
        lines.append(("gradient", f"grad {readings.gradient_summary(grad)}"))
        if node in self._alarms.vanishing:
            lines.append(("vanishing", "vanishing" if grad.any() else "zero grad"))
        return lines

    def _hidden_alarms(self, nodes: list[Node]) -> list[Line]:
        """Folding must not hide where things went wrong."""
        hidden, alarms = [x for x in nodes if x not in self.cards], self._alarms
        lines: list[Line] = []
        if faults := {alarms.values[x] for x in hidden if x in alarms.values}:
            lines.append(("value fault", f"{min(faults)} inside"))
        elif any(readings.fault(x.known_value()) == "NaN" for x in hidden):
            lines.append(("value", "NaN inside"))
        if faults := {alarms.gradients[x] for x in hidden if x in alarms.gradients}:
            lines.append(("gradient fault", f"{min(faults)} grad inside"))
        if any(x.op is None and x in alarms.vanishing for x in hidden):
            lines.append(("vanishing", "vanishing inside"))
        return lines

    # Operations and blocks

    def _stage(self, span: Span) -> Stage:
        depth = span.layer.depth if span.layer else math.inf
        around = [
            x for x in self._layers if x.start <= span.start and span.stop <= x.stop and x.depth < depth
        ]
        kind: Kind = "operation" if span.kind == "step" else span.kind
        item = Item(next(self._ids), kind, "", layers=tuple(around))
        steps = self.steps.nodes[span.start : span.stop]
        stage = Stage(item, steps, self.steps.with_inlined(steps))
        size, words = count(len(stage.nodes), "operation"), self.steps.words(stage.nodes)
        stage.contents = f"{size} ({words})"
        if span.kind == "step" and self.steps.is_simple(steps[0]):
            stage.operation = steps[0]
        elif span.kind == "step":
            item.title = self.steps.expression(steps[0]) or f"{size}: {words}"
        elif span.kind == "layer" and span.layer:
            item.title = span.layer.title
            parts = [
                x
                for x in self._layers
                if x.number and x.depth == depth + 1 and span.start <= x.start < span.stop
            ]
            item.lines = [("text", count(len(parts), parts[0].label))] if parts else []
        elif span.repeats:
            what = span.layer.label if span.layer and span.layer.label != SCAN else words
            item.title = f"{count(span.repeats, 'repeat')} folded"
            item.lines = [("text", what), ("text", f"{size} in all")]
            stage.contents = f"{count(span.repeats, 'repeat')} of {what} ({size} in all)"
        else:
            item.title, item.lines = f"{size} folded", [("text", words)]
        return stage

    def _link(self, source: Item, target: Item, flows: bool, position: int | None = None) -> Link:
        return Link(next(self._ids), source, target, flows and self.options.backward, position)

    def _connect_operation(self, stage: Stage, node: Node) -> None:
        steps, operands = self.steps, self.graph.inputs[node]
        sources = [(i, steps.source(x)) for i, x in enumerate(operands) if not self.graph.is_number(x)]
        in_folds = [x for _, x in sources if x.op and self._stage_of[x].item.kind == "fold"]
        if len(sources) > MAX_OPERANDS or len(in_folds) > MAX_FOLD_RESULTS:
            sources = self._thin_out(stage, sources)
        for i, source in sources:
            flows = source.requires_grad and node.requires_grad
            stage.inputs.append(self._link(self._card(source), stage.item, flows, i))
        plain = len(sources) == len(operands) and steps.transposes.isdisjoint(operands)
        stage.item.title, *rest = notation.label(node, steps.word(node), steps.operands(node), plain)
        stage.item.lines = [("text", line) for line in rest]
        for link in stage.inputs:
            if link.flows and node not in steps.fields:  # several results have no one g to speak of
                title, *rest = self._derivative(link, node)
                link.label = Item(f"{link.id}_label", "derivative", title)
                link.label.lines = [("gradient", line) for line in rest]

    def _derivative(self, link: Link, node: Node) -> list[str]:
        """Give `link` its local derivative, and return the lines of its label."""
        operands, i, g = self.graph.inputs[node], link.position, self.steps.g
        if i is None or len(operands) > MAX_LABELLED_OPERANDS:
            return [f"its share of {g}"]
        local = link.derivative = notation.Derivative(node, i, operands[i] in self.steps.transposes)
        lines = local.lines(self.steps.name, g, LABEL_WIDTH)
        if local.is_factor and operands[i].shape != node.shape:
            lines.append("summed")
        elif node.op and node.op.kind == "sum" and math.prod(operands[i].shape) > math.prod(node.shape):
            lines.append("to each entry")
        elif local.is_factor and not node.shape and not local.is_constant:
            lines.append(f"= {g} × {readings.factor(inspection.share(node, i, 1))}")
        return lines

    def _thin_out(self, stage: Stage, sources: list[tuple[int, Node]]) -> list[tuple[int, Node]]:
        """Keep the operands at both ends and those that are drawn anyway. One arrow does for many others."""
        kept, others = sources[:1], []
        for i, source in sources[1:-1]:
            if source in self.cards and len(kept) < len(self.cards):
                kept.append((i, source))
            else:
                others.append(source)
        if leaves := self._link_from_blocks(stage, others):
            more = Item(next(self._ids), "fold", count(len(leaves), "more input"))
            more.lines = self._hidden_alarms(leaves)
            stage.inputs.append(self._link(more, stage.item, any(x.requires_grad for x in leaves)))
        return [*kept, sources[-1]]

    def _link_from_blocks(self, stage: Stage, sources: list[Node]) -> list[Node]:
        """Draw one arrow from each stage that computed some of `sources`. Return the rest: the leaves."""
        flows: dict[Stage, bool] = {}
        for source in sources:
            if origin := self._stage_of.get(source):
                flows[origin] = flows.get(origin, False) or source.requires_grad
        stage.inputs += [self._link(origin.item, stage.item, flows[origin]) for origin in flows]
        return [source for source in sources if source not in self._stage_of]

    def _connect_block(self, stage: Stage) -> None:
        sources = self.steps.sources(stage.nodes)
        drawn = [x for x in sources if x.op]
        if len(drawn) > MAX_BLOCK_INPUTS:
            drawn = [x for x in drawn if x in self.cards]
        leaves = self._link_from_blocks(stage, [x for x in sources if x not in drawn])
        parameters = [x for x in leaves if x.requires_grad]
        room = MAX_OPERANDS if stage.item.kind == "operation" else MAX_BLOCK_INPUTS
        if len(parameters) <= room:  # few enough for arrows, unless they are a layer's own
            parameters = [x for x in parameters if stage.item.kind == "layer" and x not in self.cards]
        own = set(parameters)
        others = [x for x in leaves if x not in own]
        if stage.item.kind != "operation":
            # Masks, running means and the like are a layer's own affair, unless it has no other input.
            given = [x for x in others if x in self.cards or self._is_a_variable(x) or x.requires_grad]
            others, room = (given, room) if given or drawn else (others, 2)
        few = next(xs for xs in (others, [x for x in others if x in self.cards], []) if len(xs) <= room)
        flows = any(step.requires_grad for step in stage.steps)
        for source in drawn + few:
            stage.inputs.append(self._link(self._card(source), stage.item, flows and source.requires_grad))
        if len(others) > len(few):
            stage.item.lines.append(
                ("text", count(len(others) - len(few), "more input" if stage.inputs else "input"))
            )
        if own:
            is_shared = all(self.steps.uses[x][0].order < stage.nodes[0].order for x in own)
            size = count(sum(math.prod(x.shape) for x in own), "parameter")
            stage.item.lines.append(("text", f"the same {size}" if is_shared else size))
            grads = [self.gradient(x) for x in parameters]
            if not is_shared and all(grad is not None for grad in grads):
                norm = readings.norm([readings.norm(grad) for grad in grads])
                stage.item.lines.append(("gradient", f"grad norm {readings.number(norm, 2)}"))

    def _is_a_variable(self, node: Node) -> bool:
        """Whether it has a name, and not as an attribute of a model."""
        return "." not in self.graph.names.get(node, ".")

    def _notes(self, spans: list[Span]) -> list[str]:
        notes = []
        if folded := sum(span.stop - span.start for span in spans if span.kind == "fold"):
            is_scan = any(x.kind == "fold" and x.layer and x.layer.label == SCAN for x in spans)
            remedy = "max_steps=None shows them" if is_scan else "a larger max_steps shows more"
            notes.append(f"{folded:,} of {len(self.steps.nodes):,} operations are folded; {remedy}.")
        if any(x.kind == "layer" and x.layer and x.layer.depth != self.options.depth for x in spans):
            notes.append("Some parts are collapsed to fit; a larger max_steps opens more.")
        goal = self.gradient.goal
        if goal and self.gradient.is_summed and any(self.gradient(x) is not None for x in self.cards):
            notes.append(f"The gradients are those of {goal}.")
        if any(node.known_value() is None for node in self.cards):
            notes.append(
                "Large arrays that were released show no values; backward(retain_graph=True) keeps them."
            )
        return notes
