"""Marks each line as a teacher does: a line that follows rightly from a wrong one is not wrong again.

A backward pass is linear in each gradient. So passing every line's own error back through the graph gives
what the later lines should be, had they been worked out rightly from the student's earlier ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...graph import Node, ancestors
from ..patterns import Comparison
from ..problem import EPS, Array
from .replay import Gradients, Replay

Status = Literal["right", "wrong", "inherited", "undecided"]
RTOL = 1e-5  # of the largest element: it lets a small epsilon through, and no slip in a formula
MOST_DECIMALS = 8


class Answer(NamedTuple):
    """One of the student's gradients."""

    key: str
    node: Node
    value: Array
    m: int  # what it may be times the `.grad`: the number of examples, if it has a value for each, or else 1

    @property
    def fits(self) -> bool:
        return bool(self.value.shape == self.node.shape or self.value.size == np.prod(self.node.shape) == 1)


@dataclass
class Mark:
    answer: Answer
    status: Status
    scale: int  # what the answer is taken to be times the `.grad`
    right: Array  # on that scale, as is `tolerance`
    tolerance: Array
    decimals: int | None  # to which the answer was rounded, if that had to be allowed for
    expected: Gradients  # for a wrong line: each node's `.grad`, as it follows from the lines before
    sources: list[str]  # the wrong lines that reach this one

    def against(self, right: Array) -> Comparison:
        """The answer beside `right`. Where there is no finite gradient, anything passes."""
        given, right = self.answer.value.reshape(np.shape(right)).astype(float), np.ravel(right)
        members = np.flatnonzero(np.isfinite(right))
        return Comparison(given, members, right[members], self.tolerance.ravel()[members])


class Marker:
    """Takes the answers in backward order. With `per_example=None`, each may be per example or not."""

    def __init__(self, replay: Replay, per_example: bool | None, rtol: float | None, atol: float) -> None:
        self.replay, self.per_example, self.rtol, self.atol = replay, per_example, rtol, atol
        self.expected = dict(replay.gradients)  # as each follows from the answers so far
        self.sources: dict[Node, list[str]] = {}  # the wrong lines that reach each node
        self.unknown: set[Node] = set()  # what follows from a line of the wrong shape

    def __call__(self, answer: Answer) -> Mark:
        node, rtol = answer.node, _relative(answer, self.rtol)
        scale = _scale(answer, self.expected[node], self.per_example if node.op else None)
        right, follows = scale * self.replay.gradients[node], scale * self.expected[node]
        tolerance = self.atol + scale * _rounding(node, self.replay) + rtol * _largest(right)
        mark = Mark(answer, "wrong", scale, right, tolerance, None, {}, self.sources.get(node, []))
        if answer.fits:
            mark.status = _status(mark, follows, node in self.unknown, rtol)
        if mark.status == "wrong":
            mark.expected = dict(self.expected)
        self._carry_on(mark, follows)
        return mark

    def _carry_on(self, mark: Mark, follows: Array) -> None:
        """From here on, take the student's value for this line."""
        node, replay = mark.answer.node, self.replay
        if not mark.answer.fits:
            reached = ancestors([node], replay.graph.inputs.__getitem__)
            self.unknown.update(reached)
        elif mark.status == "right" and not np.isfinite(follows).all():  # it owes nothing to a NaN before it
            reached = [x for x in ancestors([node], replay.graph.inputs.__getitem__) if x in self.expected]
            self.expected |= {x: replay.gradients[x] for x in reached}
        else:
            own = np.where(np.isfinite(follows), mark.answer.value.reshape(node.shape) - follows, 0)
            changes = replay.passed_back(node, own / mark.scale) if np.any(own) else {}
            self.expected |= {x: self.expected[x] + change for x, change in changes.items()}
            reached = list(changes)
        for x in reached:
            if mark.status == "wrong":
                self.sources[x] = [*self.sources.get(x, []), mark.answer.key]
            elif mark.status == "right" and _alike(self.expected[x], replay.gradients[x]):
                self.sources[x] = []


def _status(mark: Mark, follows: Array, unknown: bool, rtol: float) -> Status:
    given = mark.answer.value.reshape(mark.right.shape)
    if not mark.against(mark.right).off.any():
        return "right"
    if (decimals := _decimals(given, mark.right)) is not None:
        unit = 10.0**-decimals  # the forward values were rounded too, so a fine one may be off by one
        mark.decimals, mark.tolerance = (
            decimals,
            mark.tolerance + np.clip(_largest(follows) / 50, unit / 2, unit),
        )
        if not mark.against(mark.right).off.any():
            return "right"
    tolerance = mark.tolerance + rtol * _largest(follows)
    if ((abs(given - follows) <= tolerance) | ~(np.isfinite(given) | np.isfinite(follows))).all():
        return "inherited" if mark.sources else "right"
    return "undecided" if unknown else "wrong"


def _alike(a: Array, b: Array) -> bool:
    return bool(np.all(abs(a - b) <= RTOL * _largest(b)))


def _largest(x: Array) -> float:
    return float(np.max(abs(x), where=np.isfinite(x), initial=0))


def _scale(answer: Answer, expected: Array, per_example: bool | None) -> int:
    if per_example is None:  # whichever it is nearer to
        per_example = _largest(answer.value) > np.sqrt(answer.m) * _largest(expected)
    return answer.m if per_example else 1


def _eps(*dtypes: np.dtype[np.generic]) -> float:
    return max([EPS] + [float(np.finfo(dtype.name).eps) for dtype in dtypes if dtype.kind == "f"])


def _relative(answer: Answer, rtol: float | None) -> float:
    eps = _eps(answer.value.dtype, answer.node.dtype)
    return max(RTOL, min(1000 * eps, 0.01)) if rtol is None else rtol


def _rounding(node: Node, replay: Replay) -> Array:
    """A gradient that cancels to 0, as a bias's before batch norm does, keeps the rounding of its terms."""
    total = np.zeros(node.shape)
    for step, _ in replay.uses[node]:
        g = np.nan_to_num(abs(replay.gradients.get(step, 0.0)), posinf=0)
        total = total + (g if step.shape == node.shape else np.sum(g) / max(total.size, 1))
    return min(64 * _eps(node.dtype), 1e-5) * total


def _decimals(given: Array, right: Array) -> int | None:
    """To how many places `given` was rounded, as on paper; if that leaves enough of it to be checked."""
    for decimals in range(1, MOST_DECIMALS + 1):
        if 10.0**-decimals <= _largest(right) / 20 and (np.round(given, decimals) == given).all():
            exact = np.allclose(np.round(right, decimals), right, rtol=1e-12, atol=0)  # nothing to round
            return None if exact else decimals
    return None


def best_marks(answers: list[Answer], replay: Replay, rtol: float | None, atol: float) -> list[Mark]:
    """Under the convention that the first line with a choice shows; or a mixture, if that fits better."""

    def marked(per_example: bool | None) -> list[Mark]:
        return list(map(Marker(replay, per_example, rtol, atol), answers))

    first = next((k for k, a in enumerate(answers) if a.m > 1 and a.node.op), None)
    if first is None:
        return marked(False)
    tries, mixed = [marked(True), marked(False)], marked(None)
    tries.sort(key=lambda marks: marks[first].scale != mixed[first].scale)
    shown = [marks for marks in tries if marks[first].status != "wrong"]
    return min([*(shown or tries), mixed], key=count_wrong)


def count_wrong(marks: list[Mark]) -> int:
    return sum(mark.status == "wrong" for mark in marks)
