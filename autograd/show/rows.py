"""Breaks a long picture into rows, as a paragraph is broken into lines, so that it fits a page unshrunk."""

from __future__ import annotations

from .scene import Item, Link, Stage

GAP = 26  # between one column and the next
BOX_MARGIN = 16


def rows_of(stages: list[Stage], width: float | None) -> list[list[Stage]]:
    """The cheapest way to break `stages`. It costs to run over, to leave a row short, and to cut arrows."""
    if width is None or not stages:
        return [stages]
    best: list[tuple[float, int]] = [
        (0, 0)
    ]  # for the first n stages: the cost, and where the last row starts
    for stop in range(1, len(stages) + 1):
        options = []
        for start in reversed(range(stop)):
            fill = _width(stages[start:stop]) / width
            cost = 3 + 2 * max(1 - fill, 0) ** 2 + 150 * max(fill - 1, 0) ** 1.5
            options.append((best[start][0] + cost + _cost_of_break(stages, start, stop), start))
            if fill > 1.3 or stop - start > 100:
                break
        best.append(min(options))
    rows, stop = [], len(stages)
    while stop:
        rows.append(stages[best[stop][1] : stop])
        stop = best[stop][1]
    return rows[::-1]


def _cost_of_break(stages: list[Stage], start: int, stop: int) -> float:
    """A row best starts from one value that has a name, between two layers."""
    if not start:
        return 0
    row = stages[start:stop]
    here = {link.target for stage in row for link in stage.outputs} | {stage.item for stage in row}
    carried = {link.source for stage in row for link in stage.inputs} - here
    cost = sum(1 if item.named else 2.5 for item in carried if item.kind == "intermediate")
    before, after = stages[start - 1].item, stages[start].item
    cost += 2 * len(set(before.layers) & set(after.layers))
    return cost + (0.7 if len(row[0].inputs) == 1 else 0)  # an activation belongs with what it follows


def _width(row: list[Stage]) -> float:
    """About what Graphviz will make of it: each item as far right as its uses allow, in columns."""
    column: dict[Item, int] = {}
    links: list[Link] = [link for stage in row for link in (*stage.inputs, *stage.outputs)]
    for link in reversed(links):
        at = column.setdefault(link.target, 0)
        column[link.source] = max(column.get(link.source, 0), at + 1)
        if link.label:
            column[link.label] = at
    widths: dict[int, float] = {}
    for item, at in column.items():
        widths[at] = max(widths.get(at, 0), _item_width(item))
    boxes = len({layer for stage in row for layer in stage.item.layers})
    return sum(widths.values()) + GAP * (len(widths) - 1) + BOX_MARGIN * boxes / 2


def _item_width(item: Item) -> float:
    title = _text(item.title, 13 if item.kind == "derivative" else 15) + (
        _text(f"  {item.shape}", 11) if item.shape else 0
    )
    return max(title, *[_text(text, 12) for _, text in item.lines], 16) + 16


def _text(text: str, size: float) -> float:
    return size * sum(0.28 if c in " .,:()[]ilrtf" else 1 if c in "…@WM" or c > "⺀" else 0.55 for c in text)
