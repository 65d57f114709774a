"""A long pass, layer by layer, with each block that repeats written once."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .forward import Forward
from .notes import listed
from .terms import Size, Symbol, Term
from .text import Text, escaped, text

MAX_PLAIN_LINES = 24  # in a pass that is printed as it is
MIN_SAVED_LINES = 6  # by writing a block once
MAX_PERIODS = 32  # lengths of a block that are tried from any one line
MAX_LAYER_SHARE = 0.6  # of the steps; a layer with more is shown as the layers inside it


class Pattern(NamedTuple):
    words: str  # a line without its names and whole-number indices
    names: list[Symbol]  # of which the last is its own
    indices: list[int]


def laid_out(forward: Forward, lines: Mapping[Symbol, Term]) -> Iterator[Symbol | str]:
    """The lines to print, with comments between them. An empty comment is a gap."""
    symbols = list(lines)
    if len(symbols) <= MAX_PLAIN_LINES:
        yield from symbols
        return
    headings = _headings(forward, symbols)
    patterns = [_pattern(x, term) for x, term in lines.items()]
    i = 0
    while i < len(symbols):
        period, times = _repeats(patterns, i, headings)
        for k in range(i, i + period):
            yield from ["", headings[k]] if k in headings else []
            yield symbols[k]
        if times > 1:
            yield _repeated(patterns[i : i + period * times], period)
        i += period * times


def _headings(forward: Forward, lines: list[Symbol]) -> dict[int, str]:
    """The layer that begins at each of some lines. A leaf's gradient belongs where the leaf is first used."""
    steps = [node.order for node in forward.graph.nodes if node.op]
    ends = {(start, label): node for node in forward.graph.nodes for label, start in node.scopes}
    layers: list[tuple[int, int, str]] = []
    for (start, label), last in sorted(ends.items(), key=lambda item: (item[0][0], -item[1].order)):
        end = last.order
        inside = bisect.bisect(steps, end) - bisect.bisect(steps, start)
        is_activation = inside == 1 and last.op is not None and last.op.kind == "elementwise"
        if (
            not is_activation
            and inside <= MAX_LAYER_SHARE * len(steps)
            and not (layers and start < layers[-1][1])
        ):
            layers.append((start, end, escaped(label)))
    total, seen = Counter(label for *_, label in layers), Counter[str]()
    titles = []
    for *_, label in layers:
        seen[label] += 1
        titles.append(f"{label} {seen[label]}" if total[label] > 1 else label)

    headings, current = {}, None
    for i, line in enumerate(lines):
        if node := (line.of or line).node:
            order = (node if node.op else forward.uses[node][0]).order
            k = bisect.bisect(layers, (order,)) - 1
            if k >= 0 and order <= layers[k][1] and k != current:
                headings[i], current = titles[k], k
    return headings


class _Anonymous(Text):
    def __init__(self) -> None:
        self.names: list[Symbol] = []
        self.indices: list[int] = []

    def name(self, symbol: Symbol) -> str:
        if isinstance(symbol, Size):
            return symbol.name
        self.names.append(symbol)
        return "?"

    def index_part(self, part: object) -> str:
        if type(part) is not int:
            return super().index_part(part)
        self.indices.append(part)
        return "?"


def _pattern(line: Symbol, term: Term) -> Pattern:
    printer = _Anonymous()
    return Pattern(printer(term), [*printer.names, line], printer.indices)


def _renaming(block: list[Pattern], other: list[Pattern]) -> dict[Symbol, Symbol] | None:
    """The names that make `block` into `other`, if names and indices can."""
    if [x.words for x in block] != [x.words for x in other]:
        return None
    pairs = [pair for x, y in zip(block, other) for pair in zip(x.names, y.names)]
    return dict(pairs) if len(set(pairs)) == len(dict(pairs)) else None


def _shifts(block: list[Pattern], other: list[Pattern]) -> list[tuple[int, int]]:
    return [pair for x, y in zip(block, other) for pair in zip(x.indices, y.indices)]


def _times(patterns: list[Pattern], start: int, period: int) -> int:
    """How often the block stands there in a row, with each index going up or down in even steps."""
    block, times = patterns[start : start + period], 1
    steps = [b - a for a, b in _shifts(block, patterns[start + period : start + 2 * period])]
    while _renaming(block, other := patterns[start + times * period : start + (times + 1) * period]):
        if [b - a for a, b in _shifts(block, other)] != [times * step for step in steps]:
            break
        times += 1
    return times


def _repeats(patterns: list[Pattern], start: int, headings: Mapping[int, str]) -> tuple[int, int]:
    """The length of the block at `start` whose repeats cover most lines, and how often it stands there."""
    best, saved = (1, 1), MIN_SAVED_LINES - 1
    alike = (k for k in range(start + 1, len(patterns)) if patterns[k].words == patterns[start].words)
    for k, _ in zip(alike, range(MAX_PERIODS)):
        if start not in headings and any(i in headings for i in range(start, k + 1)):
            break  # a block of layers begins where a layer does
        period, times = k - start, _times(patterns, start, k - start)
        if (times - 1) * period > saved:
            best, saved = (period, times), (times - 1) * period
    return best


def _repeated(patterns: list[Pattern], period: int) -> str:
    first, second, more = patterns[:period], patterns[period : 2 * period], len(patterns) // period - 1
    made, renaming = [x.names[-1] for x in first], _renaming(first, second) or {}
    changed = [x for x, new in renaming.items() if x is not new and x not in made] or made
    changes = [(f"[{a}]", f"[{b}]") for a, b in dict.fromkeys(_shifts(first, second)) if a != b]
    changes += [(text(x), text(renaming[x])) for x in changed]
    old, new = (listed(list(side), 4) for side in zip(*changes))
    lines = "This line repeats" if period == 1 else f"These {period} lines repeat"
    times, further = ("once more", "") if more == 1 else (f"{more} more times", " and so on,")
    return f"{lines} {times}, with {new} in place of {old},{further} up to {text(patterns[-1].names[-1])}."
