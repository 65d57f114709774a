"""Breaks a long picture into rows, as a paragraph is broken into lines, so that it fits a page unshrunk."""

from __future__ import annotations

from collections import Counter

from .items import Item, Link, Stage

GAP = 26  # between one column and the next
BOX_MARGIN = 8
MAX_COLUMN = 4  # cards above one another; with more, their arrows start to cross
PAGE_WIDTH = 830  # of a notebook or a README
SLIDE_WIDTHS = (PAGE_WIDTH, 1020, 1220)
SLIDE_HEIGHT = 630  # what 720 pixels leave beside the legend
CARD_HEIGHT, ROW_MARGIN = 72, 56


def rows_for_a_slide(stages: list[Stage]) -> list[list[Stage]]:
    """Rows that are as narrow as they can be, while they are low enough for a slide."""
    for width in SLIDE_WIDTHS:
        rows = rows_of(stages, width)
        if sum(CARD_HEIGHT * _size(row)[1] + ROW_MARGIN for row in rows if row) <= SLIDE_HEIGHT:
            break
    return rows


def rows_of(stages: list[Stage], width: float | None) -> list[list[Stage]]:
    """The cheapest way to break `stages`. It costs to run over, to leave a row short, and to cut arrows."""
    if width is None or not stages:
        return [stages]
    best = [(0.0, 0)]  # for the first n stages: the cost, and where the last row starts
    for stop in range(1, len(stages) + 1):
        options = []
        for start in reversed(range(stop)):
            across, down = _size(stages[start:stop])
            fill = across / width
            cost = 3 + 2 * max(1 - fill, 0) ** 2 + 150 * max(fill - 1, 0) ** 1.5
            cost += 3 * max(down - MAX_COLUMN, 0) ** 1.5
            options.append((best[start][0] + cost + _cost_of_break(stages, start, stop), start))
            if fill > 1.3 or down > 3 * MAX_COLUMN:
                break
        best.append(min(options))
    rows, stop = [], len(stages)
    while stop:
        rows.append(stages[best[stop][1] : stop])
        stop = best[stop][1]
    return rows[::-1]


def lengths(row: list[Stage]) -> dict[Link, int]:
    """The columns that each arrow spans. One that crosses a box's edge leaves a column for leaves."""
    here = _made_in(row)
    spans = {link: 1 for stage in row for link in (*stage.inputs, *stage.outputs)}
    for stage in row:
        if any(link.source not in here for link in stage.inputs):
            for link in stage.inputs:
                if link.source in here and link.source.layers != stage.item.layers:
                    spans[link] = 2
    return spans


def _made_in(row: list[Stage]) -> set[Item]:
    return {link.target for stage in row for link in stage.outputs} | {stage.item for stage in row}


def _cost_of_break(stages: list[Stage], start: int, stop: int) -> float:
    """A row best starts from one value that has a name, between two layers."""
    if not start:
        return 0
    row = stages[start:stop]
    carried = {link.source for stage in row for link in stage.inputs} - _made_in(row)
    cost = sum(1 if item.named else 2.5 for item in carried if item.kind == "intermediate")
    before, after = stages[start - 1].item, stages[start].item
    cost += sum(1 + 20 / (box.stop - box.start) for box in before.layers if box in after.layers)
    return cost + (0.7 if len(row[0].inputs) == 1 else 0)  # an activation belongs with what it follows


def _size(row: list[Stage]) -> tuple[float, int]:
    """About what Graphviz will make of it: the width in pixels, and the most cards in one column."""
    spans = lengths(row)
    column: dict[Item, int] = {}
    for link, span in spans.items():  # each item as far left as its inputs allow,
        column[link.target] = max(column.get(link.target, 0), column.setdefault(link.source, 0) + span)
    used: set[Item] = set()
    for link, span in reversed(spans.items()):  # and then moved up to its first use
        latest = column[link.target] - span
        column[link.source] = min(column[link.source], latest) if link.source in used else latest
        used.add(link.source)
    column |= {link.label: column[link.target] for link in spans if link.label}

    widths: dict[int, float] = {}
    for item, at in column.items():
        widths[at] = max(widths.get(at, 0), _item_width(item))
    boxes = len({layer for stage in row for layer in stage.item.layers})
    cards = Counter(at for item, at in column.items() if item.kind not in ("operation", "derivative"))
    return sum(widths.values()) + GAP * (len(widths) - 1) + BOX_MARGIN * boxes, max(cards.values(), default=1)


def _item_width(item: Item) -> float:
    title = _text(item.title, 13 if item.kind == "derivative" else 15) + _text(item.shape, 14)
    return max(title, *[_text(text, 12) for _, text in item.lines], 16) + 16


def _text(text: str, size: float) -> float:
    return size * sum(0.28 if c in " .,:()[]ilrtf" else 1 if c in "…@WM" or c > "⺀" else 0.55 for c in text)
