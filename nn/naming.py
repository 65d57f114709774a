"""The names that a network gives its own tensors: W1, b1, Z1, A1, W2, and so on."""

from __future__ import annotations

from autograd import Tensor


class Automatic(str):
    """A name that a layer chose, and that a larger model may therefore replace. A user's never is."""


class Numbering:
    """Counts the linear layers of a whole model, and hands each name out once."""

    def __init__(self) -> None:
        self.layer = 0
        self._visited: set[int] = set()
        self._taken: set[str] = set()

    def first_visit(self, thing: object) -> bool:
        new = id(thing) not in self._visited
        self._visited.add(id(thing))
        return new

    def claim(self, letter: str) -> str | None:
        name = f"{letter}{self.layer}"
        if name in self._taken:
            return None
        self._taken.add(name)
        return name

    def rename(self, parameter: Tensor | None, letter: str) -> None:
        if parameter is None or not self.first_visit(parameter):
            return
        if parameter.name is None or isinstance(parameter.name, Automatic):
            parameter.name = Automatic(f"{letter}{self.layer}")
