"""What the step-through page says: forward one stage at a time, then back one arrow at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..graph import Node
from ..ops import Value
from . import notation
from .items import Link, Stage
from .notation import count
from .readings import dimensions, factor, fault, gradient_summary, number, with_shape
from .scene import Scene
from .shares import Share, shares_from

MAX_LISTED = 3  # the values or parameters of a block that one step gives a line each
MAX_TERMS = 5  # the shares that are written out as one sum
MAX_PARAMETERS = 200  # in the closing step
RELEASED = (
    "The large arrays that these numbers need were released, by backward() or by a write. "
    "Draw before backward(), call backward(retain_graph=True), or use smaller arrays."
)


@dataclass
class Frame:
    """One step: what to say, and which shapes and arrows to light, the most important first."""

    phase: str
    lines: list[str]
    lit: list[str] = field(default_factory=list)
    stage: str = ""  # the operation or block whose row it happens in
    reveals: list[str] = field(default_factory=list)  # the shapes whose values or gradients show from now on
    totals: dict[str, str] = field(default_factory=dict)  # for each card, the gradient that it has so far
    table: list[str] = field(default_factory=list)


def frames(scene: Scene) -> list[Frame]:
    given = [card.id for node, card in scene.cards.items() if node.op is None]
    start = Frame(
        "start", ["The parameters and the data are given.", "Press → or Next to go on."], reveals=given
    )
    return [start, *[_forward(scene, stage) for stage in scene.stages], *_Backward(scene).frames()]


def _forward(scene: Scene, stage: Stage) -> Frame:
    made = [stage.item.id, *[link.target.id for link in stage.outputs]]
    arrows = [link.id for link in stage.inputs + stage.outputs]
    sources = [link.source.id for link in stage.inputs]
    lines = _forward_lines(scene, stage)
    return Frame("forward", lines, made + sources + arrows, stage.item.id, made + sources)


def _forward_lines(scene: Scene, stage: Stage) -> list[str]:
    steps, node = scene.steps, stage.operation
    results = [link.target.node for link in stage.outputs if link.target.node]
    values = [f"{steps.name(x)} {_value(x)}" for x in results]
    if stage.item.kind != "operation":
        heading = f"{stage.item.title}: this block stands for {stage.contents}."
        return [heading, *_few(values, "value")]
    [step] = stage.steps
    written = steps.expression(step) or stage.contents
    if step in steps.fields:
        names = {x.params["name"]: steps.name(x) for x in results}
        targets = ", ".join(names.get(name, "_") for name in step.dtype.names or ())
        return [f"{targets} = {written}", *_few(values, "result")]
    lines = [f"{steps.name(step)} = {written}", _value(step)]
    if node and not any(x.shape for x in (node, *node.inputs)):
        word = steps.word(node)
        numbers = [(factor if notation.is_sign(word) else number)(x.known_value()) for x in node.inputs]
        lines[1] = f"= {notation.expression(node, word, numbers)} {lines[1]}"
    return lines


def _value(node: Node) -> str:
    if (value := node.known_value()) is None:
        return f"has shape {dimensions(node.shape)}. {RELEASED}"
    return f"= {with_shape(value)}"


def _few(lines: list[str], thing: str) -> list[str]:
    if len(lines) <= MAX_LISTED + 1:
        return lines
    return [*lines[:MAX_LISTED], f"and {count(len(lines) - MAX_LISTED, f'more {thing}')}"]


class _Backward:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.steps, self.gradient = scene, scene.steps, scene.gradient
        self.parameters = {stage: self._parameters_without_arrows(stage) for stage in scene.stages}
        followed = {*scene.cards, *[x for xs in self.parameters.values() for x in xs[: MAX_LISTED + 1]]}
        self.shares = {
            stage: shares_from(stage, self.steps, self.gradient, followed) for stage in scene.stages
        }
        self.expected = Counter(share.source for shares in self.shares.values() for share in shares)
        self.received: dict[Node, list[Value]] = {source: [] for source in self.expected}

    def _parameters_without_arrows(self, stage: Stage) -> list[Node]:
        linked = {link.source.node for link in stage.inputs}
        return [
            x for x in self.steps.sources(stage.nodes) if x.requires_grad and not x.op and x not in linked
        ]

    def d(self, node: Node) -> str:
        name, goal = self.steps.name(node), self.gradient.goal
        return f"∂{goal}/∂{name}" if goal else f"{name}.grad"

    def frames(self) -> Iterator[Frame]:
        if not self.gradient.results:
            return
        yield from map(self._opening, self.gradient.results)
        for stage in reversed(self.scene.stages):
            if any(step.requires_grad for step in stage.steps):
                yield from self._through(stage)
        yield self._closing()

    def _opening(self, result: Node) -> Frame:
        goal, card = self.gradient.goal, self.scene.cards[result]
        seed = "1" if goal else with_shape(self.gradient(result))
        lines = [f"{self.d(result)} = {seed}{' for each entry' if goal and result.shape else ''}"]
        lines.append("The backward pass starts here.")
        if not goal:
            lines[-1] += " This gradient was passed to backward(), or came from a result further on."
        elif self.gradient.is_summed:
            lines[-1] += f" It needs one number to differentiate, so it takes {goal}."
        return Frame("backward", lines, [card.id], reveals=[card.id])

    def _closing(self) -> Frame:
        parameters = [x for x in self.scene.graph.nodes if x.requires_grad and x.op is None]
        known = [(x, grad) for x in parameters if (grad := self.gradient(x)) is not None]
        table = [f"{self.d(x)} {_brief(grad)}" for x, grad in known[:MAX_PARAMETERS]]
        if len(known) > MAX_PARAMETERS:
            table.append(f"and {len(known) - MAX_PARAMETERS:,} more")
        lines = ["The backward pass is done: every parameter has its gradient."]
        return Frame("end", lines + [RELEASED] * (len(known) < len(parameters)), table=table)

    def _through(self, stage: Stage) -> Iterator[Frame]:
        """A frame for each arrow from a card, and one for all that gets a share without such an arrow."""
        shares = {(share.source, share.position): share for share in self.shares[stage]}
        outputs = [x for link in stage.outputs if link.flows for x in (link.target.id, f"{link.id}_back")]

        def frame(lines: list[str], links: list[Link], delivered: list[Share]) -> Frame:
            arrows = [f"{link.id}_{part}" for link in links for part in ("label", "from", "back")]
            lit = [*[link.source.id for link in links], stage.item.id, *arrows, *outputs]
            step = Frame("backward", lines, lit, stage.item.id, [stage.item.id])
            for share in delivered:
                if (card := self.scene.cards.get(share.source)) and self._is_complete(share.source):
                    step.reveals.append(card.id)
                elif card and (total := _total(self.received[share.source])) is not None:
                    step.totals[card.id] = f"so far {gradient_summary(np.asarray(total))}"
            return step

        links = [link for link in stage.inputs if link.flows]
        for link in links:
            if link.source.node and (share := shares.pop((link.source.node, link.position), None)):
                self.received[share.source].append(share.value)
                yield frame(self._along(link, stage, share), [link], [share])
        for share in shares.values():
            self.received[share.source].append(share.value)
        others, parameters = [link for link in links if not link.source.node], self.parameters[stage]
        if others or parameters:
            ends = [
                count(len(parameters), "parameter array" if any(x.shape for x in parameters) else "parameter")
            ]
            ends = ends * bool(parameters) + [
                f"“{link.source.title}”" for link in others if link.source.title
            ]
            lines = [f"The gradient passes back through {_subject(stage)} to {' and '.join(ends[:3])}."]
            told = {x.source: f"{self._arrival(x)}{self._running_total(x.source)}" for x in shares.values()}
            lines += _few([told.get(x, "") for x in parameters], "parameter")
            yield frame(lines, others, list(shares.values()))

    def _along(self, link: Link, stage: Stage, share: Share) -> list[str]:
        if stage.operation and link.derivative:
            lines = self._chain_rule(stage.operation, link.derivative, share)
        else:
            lines = [f"The gradient passes back through {_subject(stage)} to {link.source.title}."]
            lines.append(self._arrival(share))
            if share.uses > 1 and share.value is not None:
                lines[-1] += f", from its {share.uses:,} uses inside"
        source, values = share.source, self.received[share.source]
        total, summed = self.gradient(source), _total(values)
        if total is not None and fault(summed) and not fault(total):
            why = "it takes logarithms from the logits, and leaves out a branch that was not taken"
            lines.append(f"backward() avoids this product ({why}): {self.d(source)} = {with_shape(total)}")
        elif len(values) > 1 and summed is not None:
            is_complete = self._is_complete(source)
            opening = f"Adding up its {len(values)} shares, {self.d(source)} =" if is_complete else "So far"
            lines.append(f"{opening} {_sum(values)}")
        if self._is_complete(source) and total is not None:
            if summed is None:
                lines.append(f"In all, {self.d(source)} = {with_shape(total)}")
            elif not self.gradient.goal and not np.allclose(summed, total, 1e-4, 0, equal_nan=True):
                lines.append(f"With the paths outside this picture, {self.d(source)} = {with_shape(total)}")
        return lines

    def _chain_rule(self, node: Node, local: notation.Derivative, share: Share) -> list[str]:
        source, upstream = share.source, self.gradient(node)
        [formula] = local.lines(self.steps.name, upstream=self.d(node))
        first = f"{self.d(source)} {self._equals(source)} {formula}"
        if local.is_factor and source.shape != node.shape:
            first += f", summed to shape {dimensions(source.shape)}" if source.shape else ", summed"
        if share.value is None:
            return [first, RELEASED]
        if upstream is None:
            return [first, f"= {with_shape(share.value)}"]
        if share.factor is not None:
            return [first, f"= {number(upstream)} × {factor(share.factor)} = {with_shape(share.value)}"]
        return [first, f"= {with_shape(share.value)}", f"from {self.d(node)} = {with_shape(upstream)}"]

    def _arrival(self, share: Share) -> str:
        if share.value is None:
            return f"{self.d(share.source)}: {RELEASED}"
        return f"{self.d(share.source)} {self._equals(share.source)} {with_shape(share.value)}"

    def _running_total(self, source: Node) -> str:
        values, is_complete = self.received[source], self._is_complete(source)
        if len(values) == 1 or _total(values) is None:
            return ""
        return f"; {'in all' if is_complete else 'so far'} {_sum(values)}"

    def _equals(self, source: Node) -> str:
        return "=" if self.expected[source] == 1 else "+="

    def _is_complete(self, source: Node) -> bool:
        return len(self.received[source]) == self.expected[source]


def _subject(stage: Stage) -> str:
    return stage.contents if stage.item.kind == "fold" else stage.item.title


def _brief(grad: Value) -> str:
    return f"= {gradient_summary(grad)}" if grad.size == 1 else f"has {gradient_summary(grad)}"


@np.errstate(all="ignore")
def _total(shares: list[Value]) -> Value:
    return None if any(share is None for share in shares) else sum(shares)


def _sum(shares: list[Value]) -> str:
    """`−6 + 3 = −3`. Of many shares, all but the last are one term; of arrays, only the total is given."""
    if np.ndim(total := _total(shares)):
        return with_shape(total)
    first, *rest = shares if len(shares) <= MAX_TERMS else [_total(shares[:-1]), shares[-1]]
    return f"{' + '.join([number(first), *map(factor, rest)])} = {number(total)}"
