"""What every form of gradient offers, so that all go through the same search and verdict."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..transforms.primitive import RuleShapeError
from .problem import Array, Layout, Problem, Pullback, Slot


class Misfit(NamedTuple):
    """A gradient of the wrong shape."""

    given: Array
    wanted: tuple[int, ...]


class Subject(ABC):
    """A function of `inputs` at the point `x`, with a claim about its gradient.

    `as_given` asks for the dtypes that the user gave. Otherwise all is computed in float64.
    """

    inputs: Layout
    x: Array
    fixed: Sequence[str] = ()  # the names of numeric arguments that are not checked
    notes: Sequence[str] = ()  # for the report of a check that passes
    misfits: Mapping[int, Misfit] = {}  # by the input's position

    @abstractmethod
    def values(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        """The results at `x`, with their names."""

    @abstractmethod
    def linearize(self, x: Array, as_given: bool = False) -> Pullback: ...

    def problem(self, tolerance: float = 0.0) -> Problem:
        outputs = layout_of(self.values(self.x))

        def function(x: Array) -> Array:
            return outputs.join(y for _, y in self.values(x))

        return Problem(self.inputs, outputs, self.x, function, self.linearize, self.rounding, tolerance)

    def rounding(self, x: Array, upstream: Array) -> float:
        """What is known of the rounding inside `upstream @ out`."""
        return 0.0

    def derivative(self, outputs: int) -> Subject:
        """The gradient as a function, of the inputs and of the upstream gradient."""
        raise NotImplementedError

    def require_meaningful(self, problem: Problem) -> None:
        """Raise if `problem`, in which no fault was found, does not stand for what the user asked."""
        return None

    def mix_up(self, position: int) -> str | None:
        """If the gradient given for this input is another argument's: whose, and what to write."""
        return None

    def custom_rules(self) -> Iterator[tuple[str, Subject]]:
        """Each use of a rule that the user wrote for another framework, by name, as a subject of its own."""
        return iter(())


@contextmanager
def telling_shapes(pattern: str) -> Iterator[None]:
    """A framework's complaint about the shape of a rule's result is a wrong gradient, with a cause."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if not (found := re.search(pattern, str(error))):
            raise
        wrong = RuleShapeError(str(error))
        wrong.given, wrong.wanted = (
            tuple(map(int, re.findall(r"\d+", found[k]))) for k in ("given", "wanted")
        )
        wrong.operation = found["name"]
        raise wrong from None


def layout_of(values: list[tuple[str, Array]]) -> Layout:
    return Layout(Slot(name, np.shape(y), y.dtype) for name, y in values)
