"""A derivation as a Python module that needs only NumPy."""

from __future__ import annotations

import inspect
import json
import keyword
import math
import re
import textwrap
import unicodedata
from collections.abc import Hashable, Sequence

import numpy as np

from ..graph import SMALL
from ..ops import Op
from . import prelude
from .forward import recorded_value
from .reverse import Reverse
from .symbolic import UnseenRule, is_built_in, repeatable, traced
from .terms import Symbol, Term, call, is_number, meaning, substitute
from .text import Text

HELPERS = {name: f for name, f in vars(prelude).items() if inspect.isfunction(f)}
RESERVED = {*HELPERS, "np", "leaves", "gradients", "abs", "float", "int", "bool", "range", "tuple", "len"}
ANNOTATION = re.compile(r": (Any|int|str|bool)\b| -> Any")


class Python(Text):
    """Prints terms as code, and notes the helpers and the users' primitives that the code calls."""

    def __init__(self) -> None:
        self.helpers = {"given": None}
        self.primitives: dict[Op, None] = {}
        self._variables: dict[Hashable, str] = {}
        self._taken = set(RESERVED)

    def variable(self, thing: Hashable, name: str) -> str:
        if thing not in self._variables:
            name = unicodedata.normalize("NFKC", name)  # as Python does
            if not name.isidentifier():
                name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
            name = name if name.isidentifier() and not name.startswith("__") else f"x{name}"
            while name in self._taken or keyword.iskeyword(name):
                name += "_"
            self._taken.add(name)
            self._variables[thing] = name
        return self._variables[thing]

    def name(self, symbol: Symbol) -> str:
        return self.variable(symbol, symbol.name)

    def numpy(self, name: str) -> str:
        return f"np.{name}"

    def callee(self, term: Term) -> str:
        op = term.op
        assert op is not None
        if not is_built_in(op):
            primitive = op.primitive if isinstance(op, UnseenRule) else op
            self.primitives[primitive] = None
            rule = f".rules[{op.i}]" if isinstance(op, UnseenRule) else ""
            return self.variable(primitive, primitive.name) + rule
        name = super().callee(term)
        if name in HELPERS:
            self.helpers[name] = None
            return name
        return f"np.{name}" if hasattr(np, name) else f"np.linalg.{name}"


def module(reverse: Reverse, forward: Sequence[Symbol], backward: Sequence[Symbol], notes: list[str]) -> str:
    code = Python()
    inputs = reverse.forward.inputs
    defaults = {x: recorded_value(x) for x in reverse.forward.unnamed if math.prod(x.shape) <= SMALL}
    if seed := reverse.seed:
        inputs = [*inputs, seed]
    for x in [*inputs, *forward, *backward]:  # a name that can stay as it is has the first claim to it
        if x.name.isidentifier():
            code.name(x)
    body = []
    for x in inputs:
        arguments = f"{_quoted(x.name)}, {x.shape}, {_quoted(x.dtype.name)}"
        if x is seed:
            body.append(f"leaves.setdefault({_quoted(x.name)}, np.ones({x.shape}))")
        elif (value := defaults.get(x)) is not None:
            body.append(f"leaves.setdefault({_quoted(x.name)}, {_literal(value, code)})")
        body.append(f"{code.name(x)} = given(leaves, {arguments})")
    for title, lines in (("Forward", forward), ("Backward", backward)):
        body += ["", f"# {title}"]
        body += [f"{code.name(x)} = {code(_runnable(x.definition))}" for x in lines if x.definition]
    body[:0] = [
        f"{code.variable(op, op.name)} = leaves[{_quoted(op.name)}]  # a primitive that NumPy cannot spell"
        for op in code.primitives
    ]
    body += ["", "gradients = {"]
    for x in reverse.forward.inputs:
        if gradient := reverse.gradient_of.get(x):
            body.append(f"    {_quoted(x.name)}: np.array({code.name(gradient)}, {_quoted(x.dtype.name)}),")
    body += ["}", f"return {code.name(reverse.forward.result)}, gradients"]

    comments = [f"# {line}" for note in notes for line in textwrap.wrap(note, 100)]
    head = ['"""A forward and a backward pass, derived by the chain rule."""', "", "import numpy as np"]
    function = [
        *comments,
        '@np.errstate(all="ignore")  # a branch that is not taken may hold anything',
        "def forward_backward(**leaves):",
        '    """The value, and a dict with the gradient of each leaf that requires one."""',
        textwrap.indent("\n".join(body), "    "),
    ]
    helpers = [ANNOTATION.sub("", inspect.getsource(HELPERS[name])).strip() for name in code.helpers]
    helpers = [re.sub(r"(\w) = (None|False)\b", r"\1=\2", helper) for helper in helpers]
    return "\n\n\n".join(["\n".join(head), "\n".join(function), *helpers]) + "\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _literal(value: np.ndarray, code: Python) -> str:
    if not value.size:
        return f"np.zeros({value.shape}, {_quoted(value.dtype.name)})"
    return f"np.array({code.setting(value.tolist())}, {_quoted(value.dtype.name)})"


def _runnable(term: Term) -> Term:
    return substitute(term, lambda part: _from_logits(part) or _spelled_out(part))


def _spelled_out(term: Term) -> Term | None:
    """A user's primitive in NumPy's own operations, if it is written in them."""
    if (function := getattr(term.op, "function", None)) is None:
        return None
    try:
        inside = repeatable(lambda: traced(function, [_runnable(x) for x in term.args], term.params))
    except Exception:  # users' code may fail on a formula in any way
        return None
    return inside if inside.shape == term.shape else None


def _from_logits(term: Term) -> Term | None:
    """Logarithms of probabilities, from the logits as the engine takes them, so that they stay finite."""
    if term.is_a("log_loss") and (a := meaning(term.args[0])).is_a("sigmoid"):
        return call("logit_loss", _runnable(a.args[0]), _runnable(term.args[1]))
    if term.is_a("log_loss") and (log_a := _logarithm(a, False)) and (log_not_a := _logarithm(a, True)):
        y = _runnable(term.args[1])
        return call("subtract", call("multiply", y, call("subtract", log_not_a, log_a)), log_not_a)
    return _logarithm(term.args[0], False) if term.is_a("log") else None


def _logarithm(a: Term, flipped: bool, steps: int = 0) -> Term | None:
    a = meaning(a)
    if a.is_a("sigmoid"):
        z = _runnable(a.args[0])
        return call("negative", call("softplus", z if flipped else call("negative", z)))
    if a.is_a("softmax") and not flipped:
        return call("log_softmax", _runnable(a.args[0]), **a.params)
    if a.is_a("subtract") and is_number(a.args[0], 1) and steps < 8:
        return _logarithm(a.args[1], not flipped, steps + 1)
    if a.is_a("reshape", "transpose", "getitem") and steps < 8:
        inner = _logarithm(a.args[0], flipped, steps + 1)
        return inner and a.with_args([inner, *a.args[1:]])
    return None
