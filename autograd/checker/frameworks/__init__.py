"""PyTorch and JAX, whose own gradients are checked. Neither is imported unless the user has done so."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..arguments import Arguments
from ..problem import Array
from ..scope import Scope
from ..subject import Subject

MODULES = {"torch": ".pytorch", "jax": ".jax"}


class Framework(Protocol):
    """What the module for each framework defines."""

    def owns(self, x: Any) -> bool:
        """Whether `x` is one of its tensors or models, or holds one."""

    def tensor(self, value: Array) -> Any: ...

    def in_float64(self) -> AbstractContextManager[Any]:
        """Inside, its new tensors are float64. The setting is put back afterwards."""

    def subject(
        self, f: Callable[..., Any], arguments: Arguments, scope: Scope
    ) -> AbstractContextManager[Subject]:
        """The framework's own gradient of `f`."""


def framework_of(things: Sequence[Any]) -> Framework | None:
    for package, name in MODULES.items():
        if sys.modules.get(package):
            module: Framework = importlib.import_module(name, __name__)
            if any(map(module.owns, things)):
                return module
    return None
