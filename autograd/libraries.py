"""The packages that are built on the engine, and have said so."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Library(NamedTuple):
    state_advice: str
    generator: Callable[[], object] | None


ENGINE = __name__.partition(".")[0]
LIBRARIES: dict[str, Library] = {}


def register_library(
    name: str, *, state_advice: str = "", generator: Callable[[], object] | None = None
) -> None:
    """Declare the package `name` a library on this engine: `register_library(__name__)` in its `__init__`.

    It promises that its globals and classes never change. So `jit` watches only the attributes of its
    objects, which makes compiled calls cheaper.

    `jit` refuses a function that replaces such an attribute on every call. `state_advice` is the sentence
    that then says what to write, with `{name}` for the attribute's name. `generator()` gives the library's
    own random generator, from which a compiled function may draw on every call only inside a `Host`.
    """
    LIBRARIES[package_of(name)] = Library(state_advice, generator)


def package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def is_ours(module: str | None) -> bool:
    """Whether the module of this name belongs to the engine, or to a library on it."""
    package = package_of(module)
    return package == ENGINE or package in LIBRARIES
