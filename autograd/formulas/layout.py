"""A long pass, layer by layer, with each block that repeats written once."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator, Mapping

from .forward import Forward
from .notes import listed
from .terms import Size, Symbol, Term
from .text import Text, escaped, text

MAX_PLAIN_LINES = 24  # in a pass that is printed as it is
MIN_SAVED_LINES = 6  # by writing a block once
MAX_PERIODS = 32  # lengths of a block that are tried from any one line
MAX_LAYER_SHARE = 0.6  # of the steps; a layer with more is shown as the layers inside it

Pattern = tuple[str, list[Symbol]]  # a line without its names, and those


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
        self.symbols: list[Symbol] = []

    def name(self, symbol: Symbol) -> str:
        if isinstance(symbol, Size):
            return symbol.name
        self.symbols.append(symbol)
        return "?"


def _pattern(line: Symbol, term: Term) -> Pattern:
    printer = _Anonymous()
    return printer(term), [*printer.symbols, line]


def _renaming(block: list[Pattern], other: list[Pattern]) -> dict[Symbol, Symbol] | None:
    """The names that make `block` into `other`, if names can."""
    if len(block) != len(other):
        return None
    renaming: dict[Symbol, Symbol] = {}
    for (words, names), (other_words, other_names) in zip(block, other):
        if words != other_words or any(
            renaming.setdefault(a, b) is not b for a, b in zip(names, other_names)
        ):
            return None
    return renaming


def _repeats(patterns: list[Pattern], start: int, headings: Mapping[int, str]) -> tuple[int, int]:
    """The length of the block at `start` whose repeats cover most lines, and how often it stands there."""
    best, saved = (1, 1), MIN_SAVED_LINES - 1
    alike = (k for k in range(start + 1, len(patterns)) if patterns[k][0] == patterns[start][0])
    for k, _ in zip(alike, range(MAX_PERIODS)):
        period, times = k - start, 1
        if start not in headings and any(i in headings for i in range(start, k + 1)):
            break  # a block of layers begins where a layer does
        while _renaming(patterns[start:k], patterns[start + times * period :][:period]):
            times += 1
        if (times - 1) * period > saved:
            best, saved = (period, times), (times - 1) * period
    return best


def _repeated(patterns: list[Pattern], period: int) -> str:
    first, more = patterns[:period], len(patterns) // period - 1
    made = {names[-1] for _, names in first}
    renaming = _renaming(first, patterns[period : 2 * period]) or {}
    changed = [x for x, new in renaming.items() if x is not new and x not in made] or list(made)
    old, new = (listed([text(x) for x in side], 4) for side in (changed, [renaming[x] for x in changed]))
    lines = "This line repeats" if period == 1 else f"These {period} lines repeat"
    times, further = ("once more", "") if more == 1 else (f"{more} more times", " and so on,")
    return f"{lines} {times}, with {new} in place of {old},{further} up to {text(patterns[-1][1][-1])}."
