"""What the built-in layers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from autograd import Tensor

from ..module import Module


class Layer(Module):
    """A module that prints as the call that builds it, as its errors name it too."""

    _letter: ClassVar[str | None] = None  # with which Sequential names its output, as in Z1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._settings()})"


def changed(layer: Layer, **defaults: object) -> str:
    """For `_settings`: those of these attributes that differ from their defaults, each after a comma."""
    values = {name: getattr(layer, name) for name in defaults}
    return "".join(f", {name}={x!r}" for name, x in values.items() if x != defaults[name])


def restart(parameter: Tensor | None, draw: Callable[[tuple[int, ...]], Any]) -> None:
    """Give a parameter the values `draw(shape)`, unless it is absent or frozen."""
    if parameter is not None and parameter.requires_grad:
        parameter.data = draw(parameter.shape)


def unsupported(layer: object, **settings: object) -> None:
    """Refuse any of these arguments of PyTorch's that is set."""
    for name, value in settings.items():
        if value:
            raise NotImplementedError(f"{type(layer).__name__} does not support {name}: leave it out")
