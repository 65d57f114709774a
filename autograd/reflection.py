"""What can be told about Python code without running it: whose it is, and what it refers to."""

from __future__ import annotations

import dis
import functools
import itertools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Literal, NamedTuple

from .libraries import ENGINE, LIBRARIES, is_ours, package_of

ABSENT = object()  # the value of a variable that has none
# Where decorators, methods, partial functions and properties keep what they call.
WRAPPED = ("__wrapped__", "__func__", "__self__", "func", "args", "keywords", "fget", "fset")
GLOBALS_BY_STRING = frozenset({"globals", "eval", "exec"})
_BELOW_THE_ENGINE = frozenset({"numpy", "scipy", "llvmlite"})  # it is built on them, so they cannot be on it
_BY_STRING = frozenset({"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller"})


class Names(NamedTuple):
    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    imports: tuple[str, ...]
    reflects: bool  # whether it may reach attributes that it does not spell out


class Variable(NamedTuple):
    """Something that a function reads without being passed it."""

    kind: Literal["closure", "default", "global"]
    name: str
    value: object
    cell: CellType | None = None


def variables(f: FunctionType) -> Iterator[Variable]:
    """Its closure, its defaults, and the globals that it names, unless it is a foreign function."""
    code = f.__code__
    for name, cell in zip(code.co_freevars, f.__closure__ or ()):
        yield Variable("closure", name, ABSENT if cell == CellType() else cell.cell_contents, cell)
    defaults = zip(code.co_varnames[: code.co_argcount][::-1], (f.__defaults__ or ())[::-1])
    for name, value in (*defaults, *(f.__kwdefaults__ or {}).items()):
        yield Variable("default", name, value)
    if owner(f.__globals__.get("__name__")) != "foreign":
        for name in sorted(set(names_in(code).globals)):
            yield Variable("global", name, f.__globals__.get(name, ABSENT))


def nested_code(code: CodeType) -> list[CodeType]:
    """`code`, and that of the functions and comprehensions inside it."""
    return [code, *[inner for c in code.co_consts if isinstance(c, CodeType) for inner in nested_code(c)]]


@functools.lru_cache(maxsize=4096)
def names_in(outer: CodeType) -> Names:
    """Those of the nested code too."""
    found, attributes, imports, strings = [], [], [], []
    for code in nested_code(outer):
        strings += [constant for constant in code.co_consts if isinstance(constant, str)]
        for instruction in dis.get_instructions(code):
            if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
                found.append(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                imports.append(instruction.argval)
            elif instruction.opcode in dis.hasname:
                attributes.append(instruction.argval)
    reflects = not _BY_STRING.isdisjoint(found + attributes)
    attributes += [name for text in strings for name in format_attributes(text)]
    if not GLOBALS_BY_STRING.isdisjoint(found):
        words = re.findall(r"\w+", " ".join(strings))
        found += words
        attributes += words
    elif reflects:
        attributes += [text for text in strings if text.isidentifier() and not text.startswith("__")]
    return Names(tuple(found), tuple(attributes), tuple(imports), reflects)


def format_attributes(text: str) -> list[str]:
    """Those that `text.format(...)` would read."""
    return re.findall(r"\.(\w+)", " ".join(re.findall(r"\{[^{}:]*", text)))


@functools.lru_cache(maxsize=4096)
def neighbours_in(code: CodeType) -> frozenset[tuple[str, str]]:
    """The names and strings that follow one another: ("a", "b") for `a.b`, `a(b)` and `a("b")`."""
    words = [step.argval for step in dis.get_instructions(code) if "LOAD" in step.opname]
    # One instruction may load two variables.
    words = [word[0] if type(word) is tuple and word else word for word in words]
    return frozenset(pair for pair in itertools.pairwise(words) if type(pair[0]) is type(pair[1]) is str)


def owner(module: str | None) -> Literal["user", "library", "foreign"]:
    """Whose code a module holds: a registered library's, foreign code that is installed, or the user's.

    An installed package that is built on this engine is the user's. The engine itself is foreign.
    """
    package = package_of(module)
    if package in LIBRARIES:
        return "library"
    return "foreign" if package == ENGINE or _is_foreign(package) else "user"


@functools.cache
def _is_foreign(package: str) -> bool:
    top = sys.modules.get(package)
    path = getattr(top, "__file__", None)
    if path is None or package == "__main__":
        return top is not None and package in sys.stdlib_module_names
    if not _is_installed(path):
        return False
    if package in sys.stdlib_module_names or package in _BELOW_THE_ENGINE:
        return True
    modules = [module for name, module in list(sys.modules.items()) if package_of(name) == package]
    return not any(_is_ours(x) for module in modules for x in list(getattr(module, "__dict__", {}).values()))


def _is_installed(path: str) -> bool:
    """Either side may go through a link, as Homebrew's paths do."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    prefixes = tuple(
        os.path.join(form, "") for folder in folders for form in (folder, os.path.realpath(folder))
    )
    return any(
        form.startswith(prefixes) or "site-packages" in form or "dist-packages" in form
        for form in (path, os.path.realpath(path))
    )


def _is_ours(x: object) -> bool:
    if type(x) is ModuleType:
        return is_ours(x.__name__)
    return type(x) in (type, FunctionType) and is_ours(x.__module__)  # others may answer lazily
