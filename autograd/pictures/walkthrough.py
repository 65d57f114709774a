"""The page that steps through a scene: forward one operation at a time, then back one arrow at a time."""

from __future__ import annotations

import html
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import resources
from string import Template

import numpy as np

from .. import inspection
from ..graph import Node
from ..ops import Value
from . import notation, readings
from .palette import DARK, LIGHT
from .scene import Link, Scene, Stage


@dataclass
class Frame:
    """One step: what to say, which shapes and arrows to light, and whose numbers appear from now on."""

    phase: str
    lines: list[str]
    lit: list[str]
    reveals: list[str]


def to_html(scene: Scene, svg: str, theme: str) -> str:
    frames = [*_forward(scene), *_Backward(scene).frames()]
    for frame in frames:
        frame.lines = [notation.visible(line) for line in frame.lines]
    page = Template(resources.files(__package__).joinpath("walkthrough.html").read_text("utf-8"))
    colours = DARK if theme == "dark" else LIGHT
    return page.substitute(
        title=html.escape(notation.visible(scene.result.title)),
        svg=svg,
        frames=json.dumps([asdict(frame) for frame in frames]).replace("<", "\\u003c"),  # never `</script>`
        colours=_variables(colours),
        dark_colours=_variables(DARK if theme == "auto" else colours),
        gradient=colours["gradient"],
        flag_text=colours["flag text"],
    )


def _variables(colours: dict[str, str]) -> str:
    return " ".join(
        f"--{role}: {colours[role]};" for role in ("page", "text", "muted", "gradient", "fold", "arrow")
    )


def _told(value: Value) -> str:
    if value is None:
        return "?"
    if np.ndim(value) == 0:
        return readings.number(value)
    return f"{readings.summary(value)} (shape {notation.dimensions(value.shape)})"


def _forward(scene: Scene) -> Iterator[Frame]:
    computed = {link.target for stage in scene.stages for link in stage.outputs}
    sources = [link.source for stage in scene.stages for link in stage.inputs] or [scene.result]
    leaves = list(dict.fromkeys(item.id for item in sources if item.node and item not in computed))
    yield Frame(
        "start", ["The parameters and the data are given.", "Press → or Next to go on."], leaves, leaves
    )
    for stage in scene.stages:
        results = [link.target for link in stage.outputs]
        lit = [stage.item.id, *[x.id for link in stage.inputs + stage.outputs for x in (link, link.source)]]
        lit += [item.id for item in results]
        yield Frame("forward", _forward_lines(scene, stage), lit, [stage.item.id, *[x.id for x in results]])


def _forward_lines(scene: Scene, stage: Stage) -> list[str]:
    node = stage.item.node
    if node is None:
        results = [link.target for link in stage.outputs]
        return [stage.item.title, *[f"{x.title} = {_told(x.node.known_value())}" for x in results if x.node]]
    lines = [f"{scene.name(node)} = {notation.expression(node, scene.operand_names(node))}"]
    inputs, value = scene.graph.inputs[node], node.known_value()
    if value is None:
        return [*lines, f"Its shape is {notation.dimensions(node.shape)}; its value has been released."]
    if any(x.shape for x in (node, *inputs)):
        return [*lines, f"= {_told(value)}"]
    sign = notation.is_sign(node.as_written()[0])
    numbers = [(readings.factor if sign else readings.number)(x.value) for x in inputs]
    return [*lines, f"= {notation.expression(node, numbers)} = {_told(value)}"]


class _Backward:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.links = [link for stage in scene.stages for link in stage.inputs if link.flows]
        self.paths = Counter(link.source for link in self.links)
        self.waiting = self.paths.copy()
        seed = scene.gradient(scene.graph.root)
        # An earlier backward() may have started further on, or from a gradient that it was handed.
        self.from_root = math.prod(scene.graph.root.shape) == 1 and (seed is None or bool(seed == 1))
        self.goal = scene.result.title if self.from_root else "loss"

    def d(self, node: Node) -> str:
        return f"∂{self.goal}/∂{self.scene.name(node)}"

    def frames(self) -> Iterator[Frame]:
        root, result = self.scene.graph.root, self.scene.result
        if not root.requires_grad:
            return
        seed = self.scene.gradient(root)
        start = f"{self.d(root)} = {'1' if self.from_root else _told(seed)}"
        yield Frame("backward", [start, "The backward pass starts here."], [result.id], [result.id])
        for stage in reversed(self.scene.stages):
            after = [name for link in stage.outputs for name in (f"{link.id}_back", link.target.id)]
            for link in stage.inputs:
                if link.flows:
                    self.waiting[link.source] -= 1
                    whole = not self.waiting[link.source]
                    arrow = [f"{link.id}_{part}" for part in ("from", "label", "back")]
                    lit = [*after, stage.item.id, *arrow, link.source.id]
                    yield Frame("backward", self._lines(link, whole), lit, [link.source.id] if whole else [])

    def _lines(self, link: Link, whole: bool) -> list[str]:
        source, paths = link.source.node if link.source.kind != "operation" else None, self.paths[link.source]
        total = None if source is None else self.scene.gradient(source)
        if link.derivative is None or source is None:
            lines = [f"The gradient passes back through {link.target.title} to {link.source.title}."]
            return (
                [*lines, f"{self.d(source)} = {_told(total)}"]
                if source and whole and total is not None
                else lines
            )
        lines = self._chain_rule(link, source, "=" if paths == 1 else "+=")
        if whole and paths > 1 and total is not None:
            lines.append(f"Adding up its {paths} paths, {self.d(source)} = {_told(total)}")
        return lines

    def _chain_rule(self, link: Link, source: Node, equals: str) -> list[str]:
        scene, node, i, local = self.scene, link.target.node, link.position, link.derivative
        assert node is not None and i is not None and local is not None
        [formula] = local.lines(scene.name, upstream=self.d(node))
        first = f"{self.d(source)} {equals} {formula}"
        if local.is_factor and source.shape != node.shape:
            first += f", summed to shape {notation.dimensions(source.shape)}" if source.shape else ", summed"
        upstream, total = scene.gradient(node), scene.gradient(source)
        share = inspection.share(node, i, upstream)
        if share is None:
            known = total is not None and equals == "="
            return [first, f"= {_told(total)}" if known else "The numbers for this step are not at hand."]
        if scene.graph.inputs[node][i] in scene.transposes:
            share = inspection.share(scene.graph.inputs[node][i], 0, share)
        if local.is_factor and not node.shape:
            factor = inspection.share(node, i, 1)
            lines = [first, f"= {readings.number(upstream)} × {readings.factor(factor)} = {_told(share)}"]
        else:
            lines = [first, f"= {_told(share)}", f"from {self.d(node)} = {_told(upstream)}"]
        if readings.fault(share) and total is not None and not readings.fault(total):
            why = "it takes logarithms from the logits, and leaves out a branch that was not taken"
            lines.append(f"backward() avoids this product ({why}): {self.d(source)} = {_told(total)}")
        return lines
