"""The packages that are built on the engine, and have said so."""

from __future__ import annotations

ENGINE = __name__.partition(".")[0]
LIBRARIES: dict[str, str] = {}  # each with its advice on state


def register_library(name: str, *, state_advice: str = "") -> None:
    """Declare the package `name` a library on this engine: `register_library(__name__)` in its `__init__`.

    It promises that its globals and classes never change, and that it draws random numbers inside a `Host`.
    So `jit` watches only the attributes of its objects, which makes compiled calls cheaper.

    `jit` refuses a function that replaces such an attribute on every call. `state_advice` is the sentence
    that then says what to write, with `{name}` for the attribute's name.
    """
    LIBRARIES[package_of(name)] = state_advice


def package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def is_ours(module: str | None) -> bool:
    """Whether the module of this name belongs to the engine, or to a library on it."""
    package = package_of(module)
    return package == ENGINE or package in LIBRARIES
