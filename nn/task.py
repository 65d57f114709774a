"""What `fit` trained a model for. A few rows of targets cannot tell: counts may all be 0 or 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .tables import Columns


@dataclass
class Task:
    loss: str  # its name
    options: dict[str, Any] | None  # its keywords, or None if the name and those do not say what it is
    metric: str | None
    multilabel: bool
    targets: Columns  # the names of y's columns, if it had any
    function: Callable[..., Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """What a file holds. The loss itself may be a lambda, which cannot be pickled."""
        return {name: x for name, x in vars(self).items() if name != "function"}

    def __deepcopy__(self, memo: object) -> Task:
        return self  # it never changes
