"""A scene in Graphviz's DOT language."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import graphviz

from .folding import Layer
from .notation import visible
from .rows import rows_of
from .scene import Item, Link, Scene, Stage

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # the first three have the same widths
FLAGS = ("fault", "vanishing")
SHAPES = {
    "parameter": {"shape": "box", "style": "filled", "penwidth": "2"},
    "data": {"shape": "note", "style": "filled"},
    "intermediate": {"shape": "box", "style": "filled,rounded"},
    "operation": {"shape": "box", "style": "filled,rounded", "penwidth": "0"},
    "layer": {"shape": "box3d", "style": "filled", "margin": "0.14,0.1"},
    "fold": {"shape": "box", "style": "filled,dashed", "margin": "0.14,0.1"},
}
LEGEND = {"layer": "collapsed layer", "fold": "folded"}


def to_dot(scene: Scene, colours: dict[str, str], width: float | None) -> str:
    """Each row is a graph of its own, and `pack` stacks them, with the legend last."""
    dot = graphviz.Digraph(
        graph_attr={
            "rankdir": "LR",
            "ordering": "in",
            "ranksep": "0.36",
            "nodesep": "0.2",
            "pad": "0.2",
            "pack": "18",
            "packmode": "array_uct1",
            "bgcolor": colours["page"],
            "fontname": FONT,
        },
        node_attr={"fontname": FONT, "width": "0.42", "height": "0.42", "margin": "0.09,0.05"},
        edge_attr={"fontname": FONT, "color": colours["arrow"], "arrowsize": "0.65", "penwidth": "1.2"},
    )
    rows = rows_of(scene.stages, width)
    writer = _Writer(dot, colours, len(rows))
    for number, row in enumerate(rows):
        writer.row(number, row, scene.result)
    writer.legend(scene)
    return str(dot.source)


class _Writer:
    def __init__(self, dot: Any, colours: dict[str, str], rows: int) -> None:
        self.dot, self.colours, self.rows = dot, colours, rows
        self.placed: set[Item] = set()
        self.boxed: set[Layer] = set()
        self.reminders: set[Item] = set()

    def row(self, number: int, stages: list[Stage], result: Item) -> None:
        items: dict[Item, Item] = {}  # each with what stands for it in this row
        for stage in stages:
            for item in (
                *[link.source for link in stage.inputs],
                stage.item,
                *[x.target for x in stage.outputs],
            ):
                # A value from a row above is repeated, by name only, so that no arrow has to travel back.
                again = replace(
                    item, id=f"{item.id}_row{number}", lines=[], shape="", layers=stage.item.layers
                )
                items.setdefault(item, again if item in self.placed else item)
        self.reminders.update(shown for item, shown in items.items() if shown is not item)
        self.placed.update(items)
        labels = [link.label for stage in stages for link in stage.inputs if link.label]
        with self.dot.subgraph(name=f"cluster_row{number}") as row:
            row.attr(peripheries="0", margin="0", sortv=str(self.rows - number))
            self._boxes(row, [*items.values(), *labels] if stages else [result], 0, number)
        for stage in stages:
            self._arrows(stage, items)

    def _boxes(self, parent: Any, items: list[Item], depth: int, row: int) -> None:
        inside: dict[Layer, list[Item]] = {}
        for item in items:
            if len(item.layers) > depth:
                inside.setdefault(item.layers[depth], []).append(item)
            else:
                self._item(parent, item)
        for layer, members in inside.items():
            title = self._text(layer.label, 12, "layer edge", bold=True)
            if layer in self.boxed:
                title += self._text(" continued", 11, "muted")
            self.boxed.add(layer)
            with parent.subgraph(name=f"cluster_{row}_{depth}_{layer.start}") as box:
                box.attr(
                    label=f"<{title}>", labeljust="l", style="filled,rounded", margin="8", peripheries="1"
                )
                box.attr(
                    color=self.colours["box edge"], fillcolor=self.colours["page" if depth % 2 else "box"]
                )
                self._boxes(box, members, depth + 1, row)

    def _item(self, graph: Any, item: Item) -> None:
        again = item in self.reminders
        if item.kind == "derivative":
            cells = [f"<td>{self._text(line, 13, 'gradient')}</td>" for line in item.title.split("\n")]
            graph.node(item.id, _table(cells), id=item.id, shape="plain", **{"class": "back"})
            return
        look = dict(SHAPES[item.kind], fillcolor=self.colours[item.kind])
        look["color"] = self.colours.get(f"{item.kind} edge", look["fillcolor"])
        if item.kind == "operation" and len(item.title) == 1 and not item.lines:
            look.update(shape="circle", style="filled", fixedsize="true")
        if flag := next((role for role, _ in item.lines if role in FLAGS), None):
            look.update(color=self.colours[flag], penwidth="3")
        if again:
            look.update(style=look["style"] + ",dashed", penwidth="1.2")
        look["class"] = item.kind + (" again" if again else "")
        graph.node(item.id, self._label(item), id=item.id, **look)

    def _label(self, item: Item) -> str:
        if item.kind == "operation":
            size = 17 if len(item.title) == 1 else 14
            cells = [f"<td>{self._text(item.title, size, 'operation text')}</td>"]
            cells += [f"<td>{self._text(text, 12, 'operation text')}</td>" for _, text in item.lines]
            return _table(cells)
        title = (
            self._text(item.title, 15, "text", bold=True)
            if item.named
            else self._text(item.title, 13, "muted")
        )
        cells = [f"<td>{title}{self._text(f'  {item.shape}', 12, 'muted') if item.shape else ''}</td>"]
        for role, text in item.lines:
            if role in FLAGS:
                flag = self._text(text, 12, "flag text", bold=True)
                cells.append(f'<td bgcolor="{self.colours[role]}" cellpadding="2">{flag}</td>')
            else:
                cells.append(f"<td>{self._text(text, 12, role)}</td>")
        return _table(cells)

    def _arrows(self, stage: Stage, shown: dict[Item, Item]) -> None:
        """Graphviz stacks arrows from the bottom up, in the order that it gets them."""
        back = {"class": "back", "style": "dashed", "color": self.colours["gradient"], "dir": "back"}

        def forward(link: Link) -> None:
            spine = link.source.kind not in ("parameter", "data")  # which is kept straight
            ends = shown.get(link.source, link.source).id, link.target.id
            self.dot.edge(*ends, id=link.id, weight="20" if spine else "4")
            if link.flows and not (stage.item.kind == "operation" and (link.label or link in stage.outputs)):
                self.dot.edge(*ends, id=f"{link.id}_back", **back)

        def backward(link: Link) -> None:
            """From the result to the operand, round the operation and through the label."""
            if link.label:
                self.dot.edge(shown[link.source].id, link.label.id, id=f"{link.id}_back", **back)
                result = stage.outputs[0].target
                self.dot.edge(link.label.id, result.id, id=f"{link.id}_from", **back | {"dir": "none"})

        upper, lower = stage.inputs[: len(stage.inputs) // 2], stage.inputs[len(stage.inputs) // 2 :]
        for link in reversed(lower):
            backward(link)
        for link in reversed(stage.inputs + stage.outputs):
            forward(link)
        for link in reversed(upper):
            backward(link)

    def legend(self, scene: Scene) -> None:
        kinds = {"parameter", "data", "intermediate", "operation"} | {item.kind for item in self.placed}
        cells = [self._swatch(kind) for kind in SHAPES if kind in kinds]
        notes = list(scene.notes)
        if self.reminders:
            notes.insert(0, "A dashed card repeats a value from a row above.")
        if scene.options.backward:
            meaning = "  ← - -  local derivative, applied to the gradient g that comes back"
            cells.append(f"<td>{self._text(meaning, 12, 'gradient')}</td>")
        lines = [f'<td align="left"><table border="0" cellspacing="4"><tr>{"".join(cells)}</tr></table></td>']
        lines += [f'<td align="left">{self._text(f" {note}", 12, "muted")}</td>' for note in notes]
        self.dot.node("legend", _table(lines), id="legend", shape="plain", sortv="0")

    def _swatch(self, kind: str) -> str:
        fill = self.colours[kind]
        edge = self.colours.get(f"{kind} edge", fill)
        text = self._text(
            f" {LEGEND.get(kind, kind)} ", 12, "operation text" if kind == "operation" else "text"
        )
        style = {"intermediate": "rounded", "operation": "rounded", "fold": "dashed"}.get(kind, "solid")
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


def _table(cells: Iterable[str]) -> str:
    rows = "".join(f"<tr>{cell}</tr>" for cell in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
