"""The imports and functions that make generated code stand alone."""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import inspect
import keyword
import re
import sys
import unicodedata
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..fast import buffers
from ..ops import Op
from ..ops.base import Recorder
from .text import Text

LIBRARIES = {"numpy", "scipy", *sys.stdlib_module_names}  # what is imported rather than copied


class Uncopyable(Exception):
    """A function uses something that has no source of its own, such as a pool of threads."""


class Definitions(Text):
    """Gives each variable, import and function of a module a name of its own."""

    def __init__(self) -> None:
        self.imports = ["import numpy as np"]
        self.functions: list[str] = []
        self._names: dict[Hashable, str] = {}
        self._taken = {"np", "leaves", "gradients", "forward_backward", *vars(builtins), *keyword.kwlist}

    def numpy(self, name: str) -> str:
        return f"np.{name}"

    def variable(self, thing: Hashable, name: str) -> str:
        if thing not in self._names:
            name = unicodedata.normalize("NFKC", name)  # as Python does
            if not name.isidentifier():
                name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
            name = name if name.isidentifier() and not name.startswith("__") else f"x{name}"
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._names[thing] = name
        return self._names[thing]

    def imported(self, path: str) -> str:
        """What the code calls a module or a library's function, such as "scipy.special.erf"."""
        if path.partition(".")[0] in ("np", "numpy"):
            return re.sub("^numpy", "np", path)
        module, _, name = path.rpartition(".")
        alias = self.variable(path, name)
        line = f"from {module} " * bool(module) + f"import {name}" + f" as {alias}" * (alias != name)
        self.imports += [line] * (line not in self.imports)
        return alias

    def operation(self, op: Op) -> str:
        """A function with the arguments of `op`: a library's, a copy of its forward, or else that itself."""
        if op.spelling:
            return self.imported(op.spelling)
        before = len(self.imports), len(self.functions), dict(self._names), set(self._taken)
        try:
            return self.copied(op.forward, op.name)
        except Uncopyable:
            del self.imports[before[0] :], self.functions[before[1] :]
            self._names, self._taken = before[2:]
            return f"{self.imported('autograd.ops.OPS')}[{op.name!r}]"

    def copied(self, thing: Any, name: str) -> str:
        """An expression for something that a forward refers to."""
        if isinstance(thing, Op):
            return self.imported(thing.spelling) if thing.spelling else self.copied(thing.forward, thing.name)
        if isinstance(thing, ModuleType) and thing.__name__.partition(".")[0] in LIBRARIES:
            return self.imported(thing.__name__)
        if isinstance(thing, functools.partial):
            args = [self.copied(x, name) for x in (thing.func, *thing.args)]
            args += [f"{key}={self.copied(x, key)}" for key, x in thing.keywords.items()]
            return f"{self.imported('functools.partial')}({', '.join(args)})"
        if thing is buffers.empty:
            return self.numpy("empty")
        if thing is Recorder:
            return "()"  # of which nothing is an instance: the code only meets plain arrays
        if _is_data(thing):
            return self.setting(thing)
        return self.imported(path) if (path := _library_path(thing)) else self._function(thing, name)

    def _function(self, function: Any, name: str) -> str:
        while hasattr(function, "__wrapped__") and _keeps_the_value(function):
            function = function.__wrapped__
        if not isinstance(function, FunctionType):
            raise Uncopyable
        if function in self._names:
            return self._names[function]
        tree = _definition(function.__code__)
        tree.name = self.variable(function, name.lstrip("_"))
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        outside = {
            x: function.__globals__[x] for x in _globals(function.__code__) if x in function.__globals__
        }
        outside |= dict(zip(function.__code__.co_freevars, cells))
        inside = {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)} - set(outside)
        self._taken |= inside  # or a local variable might hide a function
        expressions = {x: _parsed(self.copied(thing, x)) for x, thing in outside.items()}
        if inside & {x.id for x in expressions.values() if isinstance(x, ast.Name)}:
            raise Uncopyable
        operations = {x for x, thing in outside.items() if isinstance(thing, Op)}
        tree.body = [_Standalone(expressions, operations).visit(statement) for statement in tree.body]
        tree.args.defaults = [_parsed(self.copied(x, "default")) for x in function.__defaults__ or ()]
        given = {key: _parsed(self.copied(x, key)) for key, x in (function.__kwdefaults__ or {}).items()}
        tree.args.kw_defaults = [given.get(x.arg) for x in tree.args.kwonlyargs]
        self.functions.append(ast.unparse(tree))
        return tree.name


class _Standalone(ast.NodeTransformer):
    """Writes in an expression for each name that came from outside a function."""

    def __init__(self, expressions: dict[str, ast.expr], operations: set[str]) -> None:
        self.expressions, self.operations = expressions, operations

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.expressions.get(node.id, node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not (isinstance(node.value, ast.Name) and node.value.id in self.operations):
            return self.generic_visit(node)
        if node.attr != "forward":
            raise Uncopyable
        return self.expressions[node.value.id]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value, lineno=0) if node.value else ast.Pass()
        return self.generic_visit(plain)

    def visit_Global(self, node: ast.Global) -> None:
        raise Uncopyable


def _parsed(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def _is_data(x: object) -> bool:
    if type(x) in (tuple, list):
        return all(map(_is_data, x))  # type: ignore[call-overload]
    return (
        x is None or x is ... or isinstance(x, int | float | str | slice | np.generic | np.dtype | np.ndarray)
    )


def _keeps_the_value(wrapper: object) -> bool:
    """Whether it is a library's, such as a cache or np.errstate, or one of the engine's speed paths."""
    package = getattr(wrapper, "__globals__", {}).get("__package__", "functools") or ""
    return package.partition(".")[0] in LIBRARIES or package == buffers.__package__


def _library_path(thing: object) -> str | None:
    """Where a library keeps this function or class."""
    name = getattr(thing, "__name__", "")
    for module in (
        "numpy",
        "numpy.linalg",
        "scipy.special",
        "operator",
        getattr(thing, "__module__", "") or "",
    ):
        if getattr(sys.modules.get(module), name, None) is thing and module.partition(".")[0] in LIBRARIES:
            return f"{module}.{name}"
    return None


def _globals(code: CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals(inner)


def _definition(code: CodeType) -> ast.FunctionDef:
    """The function or lambda that compiled to `code`, as a `def` without decorators or annotations."""
    try:
        nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
    except OSError:
        raise Uncopyable from None
    # Of the places in the file that its instructions came from, the last lies in no function beside it.
    spans = [((b or 0, d or 0), (a or 0, c or 0)) for a, b, c, d in code.co_positions() if c or d]
    end, start = max(spans, default=((0, 0), (0, 0)))
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if (node.decorator_list[0] if node.decorator_list else node).lineno == code.co_firstlineno:
                break
        elif isinstance(node, ast.Lambda) and (node.lineno, "<lambda>") == (
            code.co_firstlineno,
            code.co_name,
        ):
            body = node.body
            if (body.lineno, body.col_offset) <= start and end <= (body.end_lineno, body.end_col_offset):
                node = ast.FunctionDef("", node.args, [ast.Return(body)], [], lineno=0)
                break
    else:
        raise Uncopyable
    for part in ast.walk(node):
        if isinstance(part, ast.arg):
            part.annotation = None
        elif isinstance(part, ast.FunctionDef):
            part.returns = None
    node.decorator_list = []
    return node
