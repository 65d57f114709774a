"""Buffers: what a model saves and may update, but does not train, such as a running mean."""

from __future__ import annotations

from typing import Any

from autograd import Tensor
from autograd.extend import Cell, peek

_UNSET = object()


class Buffer:
    """Stands in a class for a name in its `buffers`. The value is kept in a Cell, which `jit` follows."""

    def __init__(self, name: str, default: Any = _UNSET) -> None:
        self.name, self.default = name, default

    def __get__(self, module: Any, cls: type | None = None) -> Any:
        if module is None:
            return self
        if self.name in module._cells:
            return module._cells[self.name].value
        if self.default is _UNSET:
            raise AttributeError(f"the buffer {self.name} of this {type(module).__name__} has not been set")
        return self.default

    def __set__(self, module: Any, value: Any) -> None:
        if isinstance(value, Tensor):
            if value.requires_grad:
                raise TypeError(
                    f"{self.name} is a buffer, which holds no gradient: compute its new value from x.detach()"
                )
            value = peek(value).copy()
        if self.name in module._cells:
            module._cells[self.name].value = value
        else:
            module._cells = {**module._cells, self.name: Cell(value)}


def declare_buffers(cls: type, names: tuple[str, ...]) -> None:
    if isinstance(names, str):
        raise TypeError(f'buffers is a tuple of names: write buffers = ("{names}",)')
    for name in names:
        default = getattr(cls, name, _UNSET)
        if not isinstance(default, Buffer | property):
            setattr(cls, name, Buffer(name, default))
