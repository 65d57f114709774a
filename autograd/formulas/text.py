"""Formulas as text: Python, with NumPy's functions under their short names."""

from __future__ import annotations

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..ops import indexing
from . import operations as ops
from .rewrites.matrices import is_main_diagonal
from .symbolic import is_built_in
from .terms import Number, Results, Symbol, Term

COMPARISON, OR, XOR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)  # how tightly each binds
INFIX = {
    **dict.fromkeys([ops.less, ops.less_equal, ops.greater, ops.greater_equal], COMPARISON),
    **dict.fromkeys([ops.equal, ops.not_equal], COMPARISON),
    **{ops.bitwise_or: OR, ops.bitwise_xor: XOR, ops.bitwise_and: AND, ops.add: SUM, ops.subtract: SUM},
    **dict.fromkeys([ops.multiply, ops.divide, ops.matmul], PRODUCT),
    ops.power: POWER,
}
PREFIX = (ops.negative, ops.positive, ops.invert)
POSITIONAL = (
    ops.repeat,
    ops.broadcast_to,
    ops.transpose,
    ops.reshape,
    ops.arange,
    ops.array,
    ops.eye,
    ops.one_hot,
    ops.pad,
    ops.tri,
)
WINDOWS = {"kernel": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}  # by default
SOFTMAXES = (ops.softmax, ops.log_softmax)
RENAMED = {ops.absolute: "abs", ops.setitem: "replaced", ops.diagonal: "linalg.diagonal"}
PATH = re.compile(r"""(?!\d)\w+(\.\w+|\[(-?\d+|"[\w .-]*")\])*""")  # W1, weights[0], params["W1"]
Printed = tuple[str, int]


class Text:
    """Prints terms. A subclass may spell names and functions in another way."""

    def __call__(self, term: Term, at_least: int = COMPARISON) -> str:
        """`term`, in brackets if it binds less tightly than `at_least`."""
        text, binding = self.printed(term)
        return text if binding >= at_least else self.bracketed(text)

    def bracketed(self, text: str) -> str:
        return f"({text})"

    def name(self, symbol: Symbol) -> str:
        """A name that could be taken for a formula, such as `a+b`, stands between backticks."""
        return symbol.name if PATH.fullmatch(symbol.name) else f"`{escaped(symbol.name)}`"

    def link(self, upstream: Term, of: Symbol, by: Symbol, m: Symbol | None) -> str:
        """One link of the chain rule: the upstream gradient times the local derivative, perhaps over m."""
        return f"{self(upstream)} × ∂{self(of)}/∂{self(by)}" + (f" / {self(m)}" if m else "")

    def numpy(self, name: str) -> str:
        return name

    def setting(self, value: Any) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(self.setting, value))}{',' * (len(value) == 1)})"
        if isinstance(value, list):
            return f"[{', '.join(map(self.setting, value))}]"
        if isinstance(value, np.dtype):
            return repr(value.name)
        if isinstance(value, np.ndarray):
            made = f"{self.numpy('array')}({self.setting(value.tolist())}, {self.setting(value.dtype)})"
            return (
                made if value.size else f"{self.numpy('zeros')}({value.shape}, {self.setting(value.dtype)})"
            )
        if isinstance(value, np.generic):
            return self.setting(value.item())
        if isinstance(value, float) and not np.isfinite(value):
            return "-" * (value < 0) + self.numpy(repr(abs(value)))
        return f'"{value}"' if isinstance(value, str) and re.fullmatch(r"[\w ,.>-]*", value) else repr(value)

    def printed(self, term: Term) -> Printed:
        if isinstance(term, Results):
            return ", ".join(map(self.name, term.fields.values())), ATOM
        if isinstance(term, Symbol):
            return self.name(term), ATOM
        if isinstance(term, Number):
            text = self.setting(term.value)
            return text, SIGN if text.startswith("-") else ATOM
        if term.op in INFIX:
            return self.infix(term, term.op.symbol, INFIX[term.op])
        if term.is_a(ops.negative) and _takes_a_factor(term.args[0]):
            return f"-{self(term.args[0])}", PRODUCT
        if term.is_a(*PREFIX):
            return term.op.symbol + self(term.args[0], POWER), SIGN
        return self.method(term) or self.function(term), ATOM

    def infix(self, term: Term, symbol: str, binding: int) -> Printed:
        a, b = term.args
        if binding == POWER:
            return f"{self(a, ATOM)}**{self(b, SIGN)}", POWER
        if term.is_a(ops.multiply) and not a.shape and _takes_a_factor(b):
            return f"{self(a, SIGN if a.is_a(ops.matmul) else PRODUCT)} * {self(b)}", PRODUCT
        left = binding + 1 if binding == COMPARISON else binding
        if mixes_products(term):
            left = SIGN
        return f"{self(a, left)} {symbol} {self(b, binding + 1)}", binding

    def receiver(self, term: Term) -> str:
        """What stands before a dot or an index."""
        return f"{self.numpy('array')}({self(term)})" if isinstance(term, Number) else self(term, ATOM)

    def method(self, term: Term) -> str | None:
        """The operations that Python writes after their operand."""
        if term.is_a(ops.field):
            return f"{self(term.args[0], ATOM)}[{term.params['name'].removeprefix('f')}]"
        if term.is_a(ops.getitem):
            return f"{self.receiver(term.args[0])}[{self.index(term.params['index'], iter(term.args[1:]))}]"
        if term.is_a(ops.transpose) and (suffix := transposition(term)):
            return f"{self.receiver(term.args[0])}.{suffix}"
        if term.is_a(ops.reshape) and term.shape:
            return f"{self.receiver(term.args[0])}.reshape({', '.join(map(str, term.shape))})"
        if term.is_a(ops.astype, ops.truncate):
            dtype = term.params["dtype"]
            name = {"float64": "float", "int64": "int", "bool": "bool"}.get(dtype.name)
            return f"{self.receiver(term.args[0])}.astype({name or self.numpy(dtype.name)})"
        return None

    def index(self, index: indexing.Index, arrays: Iterator[Term]) -> str:
        parts = [self(next(arrays)) if part is indexing.ARRAY else self.index_part(part) for part in index]
        return ", ".join(parts) or "()"

    def index_part(self, part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is ... else str(part)
        bounds = ["" if n is None else str(n) for n in (part.start, part.stop, part.step)]
        return ":".join(bounds).removesuffix(":")

    def place(self, index: str) -> str:
        return f"{self.numpy('s_')}[{index}]"

    def keyword(self, key: str) -> str:
        return key

    def function(self, term: Term) -> str:
        name, arguments = self.call(term)
        return f"{name}({', '.join(arguments)})"

    def call(self, term: Term) -> tuple[str, list[str]]:
        """The name and the arguments of a function."""
        if term.is_a(ops.broadcast_to) and isinstance(x := term.args[0], Number) and x.value in (0, 1):
            dtype: list[str] = [] if isinstance(x.value, float) else [self.keyword(type(x.value).__name__)]
            return self.numpy("ones" if x.value else "zeros"), [self.setting(term.shape), *dtype]
        args = [self(arg) for arg in term.args]
        if term.is_a(ops.scatter):
            indices = term.params["indices"]
            arrays = iter(term.args[len(indices) :])
            pieces = [f"({self.place(self.index(index, arrays))}, {x})" for index, x in zip(indices, args)]
            return self.callee(term), [self.setting(term.shape), *pieces]
        if term.is_a(ops.setitem):
            place = self.place(self.index(term.params["index"], iter(term.args[2:])))
            return self.callee(term), [args[0], place, args[1]]
        if term.is_a(ops.einsum):
            return self.callee(term), [self.setting(term.params["subscripts"]), *args]
        if term.is_a(ops.concatenate, ops.stack, ops.pack):
            args = [f"[{', '.join(args)}]"]
        if term.is_a(ops.cofactors, ops.product_of_others):  # their second input only saves work
            args = args[:1]
        return self.callee(term), args + self.settings(term)

    def callee(self, term: Term) -> str:
        if is_main_diagonal(term):
            return "diag"
        return RENAMED.get(term.op) or escaped(term.op.name)

    def settings(self, term: Term) -> list[str]:
        settings = settings_of(term)
        first = [self.setting(settings.pop(next(iter(settings))))] if term.op in POSITIONAL else []
        return first + [f"{self.keyword(key)}={self.setting(value)}" for key, value in settings.items()]


def settings_of(term: Term) -> dict[str, Any]:
    """The settings of a call, as a person would write them."""
    params = dict(term.params)
    if not is_built_in(term.op):
        return params
    if isinstance(axis := params.get("axis"), tuple):
        if ("keepdims" in params and not term.shape) or (term.ndim == 1 and term.op in SOFTMAXES):
            del params["axis"]
        elif len(axis) == 1:
            params["axis"] = axis[0]
    if term.is_a(ops.concatenate) and not axis:
        return {}
    windows = {} if term.op.spelling else WINDOWS
    for key in params.keys() & windows:
        if len(values := set(np.ravel(params[key]).tolist())) == 1:
            params[key] = values.pop()
    defaults = _defaults(term.op.spelling or term.op.forward) | windows | {"keepdims": False}
    return {key: x for key, x in params.items() if key not in defaults or not _is_default(x, defaults[key])}


def _is_default(value: object, default: object) -> bool:
    if isinstance(value, np.dtype):
        return default is float and value == np.float64
    return repr(value) == repr(default) or (value is False and default is None)


@functools.lru_cache(1024)
def _defaults(function: str | Callable[..., Any]) -> dict[str, Any]:
    """The settings that a call of this function may leave out."""
    try:
        found = (
            pkgutil.resolve_name(re.sub(r"^np\.", "numpy.", function))
            if isinstance(function, str)
            else function
        )
        return {key: x.default for key, x in inspect.signature(found).parameters.items()}
    except (ValueError, TypeError):  # it is written in C
        return {}


def transposition(term: Term) -> str | None:
    """Whether a transpose is "T", "mT" or neither."""
    axes, n = term.params["axes"], term.ndim
    if axes == tuple(range(n))[::-1]:
        return "T"
    return "mT" if axes == (*range(n - 2), n - 1, n - 2) else None


def escaped(text: str) -> str:
    """With control characters, such as a line break, written as Python writes them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _takes_a_factor(term: Term) -> bool:
    """`2 * A @ B` and `-A @ B` need no brackets, for a number may as well scale the first matrix."""
    first = term
    while first.is_a(ops.matmul):
        first = first.args[0]
    return first is not term and first.dtype.kind == "f"


def mixes_products(term: Term) -> bool:
    """`a @ b * c` needs no brackets in Python, but it does for people. `a @ b / m` is clear."""
    a, b = term.args
    if term.is_a(ops.matmul):
        return a.is_a(ops.multiply, ops.divide)
    return a.is_a(ops.matmul) and (term.is_a(ops.multiply) or (term.is_a(ops.divide) and bool(b.shape)))


text = Text()
