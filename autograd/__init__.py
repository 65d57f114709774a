"""The autograd engine that shows its work."""

import importlib
from typing import TYPE_CHECKING, Any

from . import stable as stable
from .mode import no_grad as no_grad
from .primitive import primitive as primitive
from .tensor import Tensor as Tensor

if TYPE_CHECKING:
    from .native import JitError as JitError
    from .native import jit as jit

# The readers of the graph are loaded on first use, so that importing the engine stays quick.
_READERS = {
    "JitError": "native",
    "jit": "native",
}

__all__ = [
    "JitError",
    "Tensor",
    "jit",
    "no_grad",
    "primitive",
]


def __getattr__(name: str) -> Any:
    if name not in _READERS:
        raise AttributeError(f"module 'autograd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_READERS[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
