"""Which steps a picture shows one by one, and which it gathers into one block.

Steps are in the order in which they ran, so a layer or a stretch of a loop is a range of them.
Replacing a range with one block can never make a cycle.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..graph import Node

LONGEST_PERIOD = 512  # the most steps that one round of a loop may have, to be seen as a repeat
MOST_FOLDS = 6


@dataclass(frozen=True)
class Layer:
    """The steps `start:stop` ran inside one call of a Module, which lies inside `depth` others."""

    start: int
    stop: int
    label: str
    depth: int


@dataclass(frozen=True)
class Span:
    """The steps `start:stop`, drawn as one. A fold may be `repeats` rounds of the same steps."""

    start: int
    stop: int
    kind: Literal["step", "layer", "fold"] = "step"
    label: str = ""
    repeats: int = 0


def layers_of(steps: list[Node]) -> list[Layer]:
    """Every call of a Module, each before those inside it."""
    orders = [step.order for step in steps]
    # A call with several results has marked each of them, and ends at the last.
    stops = {call: i + 1 for i, step in enumerate(steps) for call in step.scopes}
    calls = [(bisect_right(orders, began), stop, began, label) for (label, began), stop in stops.items()]
    layers: list[Layer] = []
    around: list[Layer] = []
    for start, stop, _, label in sorted(calls, key=lambda call: (call[0], -call[1], call[2])):
        while around and around[-1].stop <= start:
            around.pop()
        if start < stop and (not around or stop <= around[-1].stop):  # threads can make calls overlap
            around.append(Layer(start, stop, str(label), len(around)))
            layers.append(around[-1])
    return layers


def outline(steps: list[Node], collapsed: list[Layer], limit: int | None) -> list[Span]:
    """Cover `steps` with at most `limit` spans."""
    spans: list[Span] = []
    done = 0
    for layer in collapsed:
        spans += [Span(i, i + 1) for i in range(done, layer.start)]
        spans.append(Span(layer.start, layer.stop, "layer", layer.label))
        done = layer.stop
    spans += [Span(i, i + 1) for i in range(done, len(steps))]
    if limit is None or len(spans) <= limit:
        return spans

    kinds: dict[object, int] = {}
    codes = [kinds.setdefault(s.label or steps[s.start].as_written()[0], len(kinds)) for s in spans]
    for fold in range(MOST_FOLDS):
        first, period, repeats = _longest_repeat(np.array(codes), limit // 16)
        if period * repeats < max(3, len(spans) // 10):  # too little to be worth a block of its own
            break
        inside = slice(first, first + period * repeats)
        spans[inside] = [Span(spans[first].start, spans[inside.stop - 1].stop, "fold", repeats=repeats)]
        codes[inside] = [-1 - fold]
        if len(spans) <= limit:
            return spans

    # What is left has no pattern. Its two ends say the most: how it starts, and how it reaches the result.
    head = limit // 4
    tail = len(spans) - min(head + 1, limit - 1)
    return [*spans[:head], Span(spans[head].start, spans[tail - 1].stop, "fold"), *spans[tail:]]


def _longest_repeat(codes: np.ndarray, spared: int) -> tuple[int, int, int]:
    """(first, period, repeats) of the longest stretch that repeats, less some rounds at each end.

    Those are as many as fit into `spared` steps, and at least one.
    """
    best = (0, 0, 0)
    for period in range(1, min(LONGEST_PERIOD, len(codes) // 3) + 1):
        same = codes[period:] == codes[:-period]
        if np.count_nonzero(same) - period <= best[1] * best[2]:
            continue
        breaks = np.concatenate([[-1], np.flatnonzero(~same), [len(same)]])
        longest = int(np.diff(breaks).argmax())
        rounds = int(breaks[longest + 1] - breaks[longest] - 1) // period + 1
        shown = max(spared // period, 1)
        if period * (rounds - 2 * shown) > best[1] * best[2]:
            best = (int(breaks[longest]) + 1 + shown * period, period, rounds - 2 * shown)
    return best
