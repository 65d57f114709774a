"""Python source that is written at run time, so that a compiled call checks all that it must in one frame."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np

_EQUAL_IF_EQUAL = (int, str, bytes, range, frozenset, types.MethodType, np.dtype)
_EQUAL_IF_PRINTED_ALIKE = (float, complex, slice, np.number, np.bool_)  # 0.0 == -0.0, and NaN != NaN


def identity(x: object) -> int | tuple[object, ...]:
    """Equal for two objects only if either would serve as the other. It holds while `x` is alive."""
    if isinstance(x, _EQUAL_IF_PRINTED_ALIKE):
        return type(x), repr(x)
    if type(x) is tuple:
        return tuple, *map(identity, x)
    return (type(x), x) if isinstance(x, _EQUAL_IF_EQUAL) else id(x)


def same(a: object, b: object) -> bool:
    return identity(a) == identity(b)


class Source:
    """Lines of code. Objects enter by numbered names, so none of the user's text is ever parsed."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def name(self, x: object) -> str:
        name = self._names.setdefault(id(x), f"{self.prefix}{len(self._names)}")
        self.objects[name] = x
        return name

    def fill(self, template: str, *objects: object) -> str:
        return template.format(*map(self.name, objects))

    def add(self, template: str, *objects: object) -> None:
        self.lines.append(self.fill(template, *objects))

    def include(self, other: Source, indent: str = "") -> None:
        self.lines += [indent + line for line in other.lines]
        self.objects |= other.objects

    def function(self, parameters: str) -> Callable[..., Any]:
        namespace = dict(self.objects)
        body = "".join(f"\n {line}" for line in self.lines)
        exec(compile(f"def call({parameters}):{body}", "<jit>", "exec"), namespace)
        return namespace.pop("call")  # type: ignore[no-any-return]
