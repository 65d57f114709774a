"""What can be told about Python code without running it: whose it is, and the names that it uses."""

from __future__ import annotations

import dis
import functools
import re
import sys
import sysconfig
from types import CodeType, ModuleType
from typing import Literal, NamedTuple

ENGINE = __name__.partition(".")[0]
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
GLOBALS_BY_STRING = frozenset({"globals", "eval", "exec"})
_BY_STRING = frozenset({"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter"})


class Names(NamedTuple):
    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    imports: tuple[str, ...]
    reflects: bool  # whether it may reach attributes that it does not spell out


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Those of the functions and comprehensions inside it too."""
    variables, attributes, imports = [], [], []
    for instruction in dis.get_instructions(code):
        if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            variables.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            imports.append(instruction.argval)
        elif instruction.opcode in dis.hasname:
            attributes.append(instruction.argval)
    reflects = not _BY_STRING.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = names_in(constant)
            variables += inner.globals
            attributes += inner.attributes
            imports += inner.imports
            reflects |= inner.reflects
    strings = [constant for constant in code.co_consts if isinstance(constant, str)]
    if not GLOBALS_BY_STRING.isdisjoint(variables):
        words = re.findall(r"\w+", " ".join(strings))
        variables += words
        attributes += words
    elif reflects:
        attributes += [text for text in strings if text.isidentifier() and not text.startswith("__")]
    return Names(tuple(variables), tuple(attributes), tuple(imports), reflects)


def owner(module: str | None) -> Literal["user", "nn", "library"]:
    """Whose code a module holds. An installed package is the user's if it is built on this engine."""
    package = str(module).partition(".")[0]
    if package == "nn":
        return "nn"
    return "library" if package == ENGINE or _is_library(package) else "user"


@functools.cache
def _is_library(package: str) -> bool:
    top = sys.modules.get(package)
    path = getattr(top, "__file__", None)
    if path is None or package == "__main__":
        return top is not None and package in sys.stdlib_module_names
    if not (path.startswith(_INSTALLED) or "site-packages" in path):
        return False
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
    return not any(_is_ours(x) for module in modules for x in list(getattr(module, "__dict__", {}).values()))


def _is_ours(x: object) -> bool:
    if type(x) is ModuleType:
        return x.__name__ in (ENGINE, "nn")
    home = x.__module__ if type(x) in (type, type(_is_ours)) else None  # others may answer lazily
    return str(home).partition(".")[0] in (ENGINE, "nn")
