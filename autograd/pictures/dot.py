"""A scene in Graphviz's DOT language."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import replace

from graphviz import Digraph

from .folding import Layer
from .items import Item, Link, Stage
from .notation import visible
from .render import FONT
from .rows import lengths
from .scene import Scene

LEAVES = {"parameter": 0, "data": 1}
FLAGS = {"value fault": "fault", "gradient fault": "fault", "vanishing": "vanishing"}  # with their colours
SHAPES = {
    "parameter": {"shape": "box", "style": "filled", "penwidth": "2"},
    "data": {"shape": "note", "style": "filled"},
    "intermediate": {"shape": "box", "style": "filled,rounded"},
    "operation": {"shape": "box", "style": "filled,rounded", "penwidth": "0"},
    "layer": {"shape": "box3d", "style": "filled", "margin": "0.14,0.1"},
    "fold": {"shape": "box", "style": "filled,dashed", "margin": "0.14,0.1"},
    "derivative": {"shape": "box", "style": "filled,rounded", "margin": "0.06,0.02", "height": "0.2"},
}
INK = {"operation": "operation text", "derivative": "gradient"}


def to_dot(
    scene: Scene,
    rows: list[list[Stage]],
    colours: dict[str, str],
    whole_rows: bool = False,
    down: bool = False,
) -> str:
    """Each row is a graph of its own. `pack` stacks them from the bottom up, so the legend comes first.

    With `whole_rows` a card that is repeated keeps its numbers. With `down` the arrows point downwards.
    """
    writer = _Writer(colours, whole_rows)
    graphs = [writer.row(number, row) for number, row in enumerate(rows)]
    dot = Digraph(
        graph_attr={
            "rankdir": "TB" if down else "LR",
            "ordering": "in",
            "ranksep": "0.36",
            "nodesep": "0.18",
            "pad": "0.13",
            "pack": "12",
            "packmode": "array_il1" if down else "array_ict1",
            "bgcolor": colours["page"],
            "fontname": FONT,
        },
        node_attr={"fontname": FONT, "width": "0.42", "height": "0.42", "margin": "0.09,0.05"},
        edge_attr={"color": colours["arrow"], "arrowsize": "0.65", "penwidth": "1.2"},
    )
    for result in scene.results:
        if result not in writer.placed:  # a leaf that nothing here uses
            writer.placed.add(result)
            writer.item(graphs[-1], result)
    legend = _unseen_box("legend")
    legend.node("legend", writer.legend(scene), id="legend", shape="plain")
    for graph in graphs if down else [legend, *reversed(graphs)]:
        dot.subgraph(graph)
    return str(dot.source)


class _Writer:
    def __init__(self, colours: dict[str, str], whole_rows: bool) -> None:
        self.colours, self.whole_rows = colours, whole_rows
        self.placed: set[Item] = set()
        self.reminders: set[Item] = set()
        self.boxed: set[Layer] = set()

    def row(self, number: int, stages: list[Stage]) -> Digraph:
        shown: dict[Item, Item] = {}  # each item, with what stands for it in this row
        for stage in stages:
            for item in stage.items():
                if item not in self.placed:
                    self.placed.add(item)
                    shown[item] = replace(item, layers=stage.item.layers)  # a leaf goes with its first use
                elif item not in shown:  # it is repeated, so that no arrow has to travel back
                    shown[item] = replace(item, id=f"{item.id}_row{number}", layers=stage.item.layers)
                    if not self.whole_rows:
                        shown[item].lines, shown[item].shape = [], ""
                    self.reminders.add(shown[item])
        row = _unseen_box(f"row{number}")
        self._boxes(row, list(shown.values()), 0, number)
        spans = lengths(stages)
        for stage in stages:
            self._arrows(row, stage, shown, spans)
        return row

    def _boxes(self, parent: Digraph, items: list[Item], depth: int, row: int) -> None:
        inside: dict[Layer, list[Item]] = {}
        for item in items:
            if len(item.layers) > depth:
                inside.setdefault(item.layers[depth], []).append(item)
            else:
                self.item(parent, item)
        for layer, members in inside.items():
            title = self._text(layer.title, 13, "layer edge", bold=True)
            if layer in self.boxed:
                title += self._text(" continued", 12, "muted")
            self.boxed.add(layer)
            with parent.subgraph(name=f"cluster_{row}_{depth}_{layer.start}") as box:
                box.attr(
                    label=f"<{title}>", labeljust="l", style="filled,rounded", margin="8", peripheries="1"
                )
                box.attr(
                    color=self.colours["box edge"], fillcolor=self.colours["page" if depth % 2 else "box"]
                )
                self._boxes(box, members, depth + 1, row)

    def item(self, graph: Digraph, item: Item) -> None:
        look = {**SHAPES[item.kind], "fillcolor": self.colours[item.kind], "class": item.kind}
        look["color"] = self.colours.get(f"{item.kind} edge", look["fillcolor"])
        if item.kind == "operation" and len(item.title) == 1 and not item.lines:
            look.update(shape="circle", style="filled", fixedsize="shape", margin="0")
        if flag := next((FLAGS[role] for role, _ in item.lines if role in FLAGS), None):
            look.update(color=self.colours[flag], penwidth="3")
        if item in self.reminders:
            look.update({"style": look["style"] + ",dashed", "penwidth": "1.2", "class": "reminder"})
        graph.node(item.id, self._label(item), id=item.id, **look)

    def _label(self, item: Item) -> str:
        if ink := INK.get(item.kind):
            size = 13 if item.kind == "derivative" else 17 if len(item.title) == 1 else 14
            title = self._text(item.title, size, ink)
        elif item.named:
            title = self._text(item.title, 15, "text", bold=True)
        else:
            title = self._text(item.title, 13, "muted")
        cells = [f"<td>{title}{self._text(f'  {item.shape}', 12, 'muted') if item.shape else ''}</td>"]
        for role, text in item.lines:
            if role in FLAGS:
                flag = self._text(text, 12, "flag text", bold=True)
                cells.append(f'<td bgcolor="{self.colours[FLAGS[role]]}" cellpadding="3">{flag}</td>')
            else:
                colour = ink or ("gradient" if role == "gradient" else "text")
                cells.append(f"<td>{self._text(text, 12, colour)}</td>")
        return _table(cells)

    def _arrows(self, row: Digraph, stage: Stage, shown: dict[Item, Item], spans: dict[Link, int]) -> None:
        # Leaves feed in from above, and the line that they feed into is kept straight.
        inputs = sorted(stage.inputs, key=lambda link: LEAVES.get(link.source.kind, len(LEAVES)))
        back = {"class": "back", "style": "dashed", "color": self.colours["gradient"], "dir": "back"}

        def forward(link: Link) -> None:
            spine = link.source.kind not in LEAVES or link is inputs[-1]
            ends = shown[link.source].id, link.target.id
            row.edge(*ends, id=link.id, weight="1000" if spine else "4", minlen=str(spans[link]))
            if link.flows and not any(x.label for x in inputs):
                row.edge(*ends, id=f"{link.id}_back", **back)

        def backward(link: Link) -> None:
            """From the result to the operand, round the operation and through the label."""
            if link.label:
                ends = shown[link.source].id, link.label.id
                row.edge(*ends, id=f"{link.id}_back", minlen=str(spans[link]), **back)
                result = stage.outputs[0].target
                row.edge(link.label.id, result.id, id=f"{link.id}_from", **back | {"dir": "none"})

        # Graphviz stacks the arrows into a node from the bottom up, in the order that it gets them.
        arrows = [(backward, link) for link in inputs[: max(len(inputs) // 2, 1)]]
        arrows += [(forward, link) for link in inputs + stage.outputs]
        arrows += [(backward, link) for link in inputs[max(len(inputs) // 2, 1) :]]
        for write, link in reversed(arrows):
            write(link)

    def legend(self, scene: Scene) -> str:
        kinds, g = {item.kind for item in self.placed}, scene.steps.g
        words = {"layer": "collapsed layer", "fold": "folded", "derivative": f"{g} × local derivative"}
        swatches = "".join(self._swatch(kind, words.get(kind, kind)) for kind in SHAPES if kind in kinds)
        notes = ["A dashed card repeats one from a row above."] if self.reminders else []
        if any(link.flows for stage in scene.stages for link in stage.inputs):
            notes.append(f"Dashed arrows carry the gradient {g} back.")
        lines = [f'<table border="0" cellspacing="4" align="left"><tr>{swatches}</tr></table>']
        lines += [self._text(f"  {note}", 12, "muted") for note in [" ".join(notes), *scene.notes] if note]
        return _table(f'<td align="left">{line}</td>' for line in lines)

    def _swatch(self, kind: str, words: str) -> str:
        fill = self.colours[kind]
        edge = self.colours.get(f"{kind} edge", fill)
        text = self._text(f" {words} ", 12, INK.get(kind, "text"))
        style = SHAPES[kind]["style"].partition(",")[2] or "solid"
        border = 2 if kind == "parameter" else 1
        return (
            f'<td><table border="{border}" cellborder="0" cellspacing="0" cellpadding="3" style="{style}" '
            f'bgcolor="{fill}" color="{edge}"><tr><td>{text}</td></tr></table></td>'
        )

    def _text(self, text: str, size: int, colour: str, bold: bool = False) -> str:
        # Graphviz reads backslashes, as in \N, even in these HTML-like labels.
        escaped = html.escape(visible(text)).replace("\\", "\\\\") or " "
        escaped = f"<b>{escaped}</b>" if bold else escaped
        return f'<font point-size="{size}" color="{self.colours[colour]}">{escaped}</font>'


def _unseen_box(name: str) -> Digraph:
    """A cluster, so that `pack` keeps its parts together and leaves it in its turn."""
    return Digraph(f"cluster_{name}", graph_attr={"peripheries": "0", "margin": "5"})


def _table(cells: Iterable[str]) -> str:
    rows = "".join(f"<tr>{cell}</tr>" for cell in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
