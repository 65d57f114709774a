"""Which steps a picture shows one by one, and which it gathers into one block.

Steps are in the order in which they ran, so a layer or a stretch of a loop is a range of them.
Replacing a range with one block can never make a cycle.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..ops import Op
from ..ops.arithmetic import positive
from ..ops.indexing import getitem
from .steps import Steps

MAX_PERIOD = 512  # the most steps that one round of a loop may have, to be seen as a repeat
MAX_FOLDS = 6
MIN_RUN = 5  # equal layers in a row, from which on only the first is drawn
SCAN = "scan"  # the label of each round of a `scan`


@dataclass(frozen=True)
class Layer:
    """The steps `start:stop` are one call of a Module or the like, which lies inside `depth` others."""

    start: int
    stop: int
    label: str
    depth: int
    number: int = 0

    @property
    def title(self) -> str:
        return f"{self.label} {self.number}" if self.number else self.label


@dataclass(frozen=True)
class Span:
    """The steps `start:stop`, drawn as one. A fold may be `repeats` rounds of the same steps or `layer`."""

    start: int
    stop: int
    kind: Literal["step", "layer", "fold"] = "step"
    layer: Layer | None = None
    repeats: int = 0


def layers_of(steps: Steps) -> list[Layer]:
    """Every call of a Module and every round of a `scan`, each before those inside it."""
    orders = [step.order for step in steps.nodes]
    # A call with several results has marked each of them, and ends at the last.
    stops = {call: bisect_right(orders, x.order) for x in steps.graph.nodes for call in x.scopes}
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


class Outline:
    """`spans` cover the steps. There are at most `limit`, and no layer at `depth` is open."""

    def __init__(self, steps: Steps, layers: list[Layer], depth: int | None, limit: int | None) -> None:
        self._ops = [step.op for step in steps.nodes]
        self._depth, self._limit = depth, limit
        self._inner: dict[Layer, list[Layer]] = {}
        around = [whole := Layer(0, len(self._ops), "", -1)]
        for layer in layers:
            del around[layer.depth + 1 :]
            self._inner.setdefault(around[-1], []).append(layer)
            around.append(layer)

        self.spans = self._contents(whole, close=False)
        if limit is not None and len(self.spans) > limit:
            self.spans = self._folded(self._contents(whole, close=True), limit)
            self._open_some(limit)

    def _contents(self, parent: Layer, close: bool) -> list[Span]:
        """The spans inside `parent`. With `close`, a layer is one block unless it is most of the graph."""
        spans: list[Span] = []
        done = parent.start
        for first, *others in self._runs(self._inner.get(parent, [])):
            spans += self._steps(done, first.start)
            is_minor = 1 < first.stop - first.start <= len(self._ops) / 2 and first.label != SCAN
            if first.depth == self._depth or (close and is_minor):
                spans.append(Span(first.start, first.stop, "layer", first))
            else:
                spans += self._contents(first, close)
            done = first.stop
            if others:
                spans.append(Span(first.stop, done := others[-1].stop, "fold", first, len(others)))
        return spans + self._steps(done, parent.stop)

    def _steps(self, start: int, stop: int) -> list[Span]:
        return [Span(i, i + 1) for i in range(start, stop)]

    def _runs(self, layers: list[Layer]) -> list[list[Layer]]:
        """`layers` in groups of which only the first is drawn: a scan's rounds, or many equal layers."""
        runs: list[list[Layer]] = []
        for layer in layers:
            if runs and self._limit is not None and self._repeats(runs[-1][-1], layer):
                runs[-1].append(layer)
            else:
                runs.append([layer])
        crowded = self._limit is not None and len(self._ops) > self._limit
        groups = []
        for run in runs:
            is_folded = run[0].label == SCAN or (crowded and len(run) >= MIN_RUN)
            groups += [run] if is_folded else [[layer] for layer in run]
        return groups

    def _repeats(self, before: Layer, layer: Layer) -> bool:
        between = self._ops[before.stop : layer.start]  # a loop may pick and copy its next item
        if before.label != layer.label or any(op not in (getitem, positive) for op in between):
            return False
        first, second = self._ops_in(before), self._ops_in(layer)
        # Of a scan's last round, only what the result depends on is in the graph.
        return set(second) <= set(first) if layer.label == SCAN else first == second

    def _ops_in(self, part: Layer | Span) -> tuple[Op | None, ...]:
        return tuple(self._ops[part.start : part.stop])

    def _folded(self, spans: list[Span], limit: int) -> list[Span]:
        kinds: dict[object, int] = {}
        codes = [kinds.setdefault((s.layer and s.layer.label, self._ops_in(s)), len(kinds)) for s in spans]
        for fold in range(MAX_FOLDS):
            if len(spans) <= limit:
                break
            first, period, repeats = _longest_repeat(np.array(codes), limit // 16)
            if period * repeats < max(3, len(spans) // 10):  # too little to be worth a block of its own
                break
            inside = slice(first, first + period * repeats)
            layer = spans[first].layer if period == 1 and spans[first].kind == "layer" else None
            spans[inside] = [Span(spans[first].start, spans[inside.stop - 1].stop, "fold", layer, repeats)]
            codes[inside] = [-1 - fold]
        if len(spans) <= limit:
            return spans

        # What is left has no pattern. Its ends say the most: how it starts, and how it reaches the result.
        head = limit // 4
        tail = len(spans) - min(head + 1, limit - 1)
        return [*spans[:head], Span(spans[head].start, spans[tail - 1].stop, "fold"), *spans[tail:]]

    def _open_some(self, limit: int) -> None:
        """Open the first layer of each kind, from the outside in; and others while the picture is sparse."""
        opened: set[str] = set()
        for only_first, room in [(True, limit), (False, limit // 2)]:
            queue = list(self.spans)
            for span in queue:  # grows as it goes
                layer = span.layer
                if not layer or span.kind != "layer" or layer.depth == self._depth:
                    continue
                if only_first and layer.label in opened:
                    continue
                inside = self._contents(layer, close=True)
                if len(self.spans) + len(inside) - 1 <= room:
                    at = self.spans.index(span)
                    self.spans[at : at + 1] = inside
                    opened.add(layer.label)
                    queue += inside


def _longest_repeat(codes: np.ndarray, spared: int) -> tuple[int, int, int]:
    """(first, period, repeats) of the longest stretch that repeats, less some rounds at each end.

    Those are as many as fit into `spared` steps, and at least one.
    """
    best = (0, 0, 0)
    for period in range(1, min(MAX_PERIOD, len(codes) // 3) + 1):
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
