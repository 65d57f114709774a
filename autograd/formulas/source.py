"""A derivation as a Python module that runs without the engine."""

from __future__ import annotations

import inspect
import json
import math
import textwrap
from collections import Counter
from collections.abc import Mapping

from ..ops import Op
from ..ops.results import is_record
from ..values import SMALL
from . import operations as ops
from . import prelude
from .definitions import Definitions
from .forward import recorded_value
from .reverse import Reverse
from .rewrites import NOTATION, rewrite
from .symbolic import Symbolic, UnseenRule, is_built_in, repeatable, term_of, traced
from .terms import Symbol, Term, call, is_number, meaning, parts, substitute
from .text import ATOM, Printed

Lines = Mapping[Symbol, Term]

# These print with other arguments than the operation's own.
PRELUDE = {ops.scatter: prelude.scatter, ops.setitem: prelude.replaced}
AS_IN_NUMPY = {  # which take the settings as they are printed
    *[ops.concatenate, ops.broadcast_to, ops.transpose, ops.reshape, ops.where, ops.einsum, ops.rounded],
    *[ops.sum, ops.mean, ops.amax, ops.amin, ops.every, ops.any, ops.prod, ops.cumsum, ops.cumprod],
}


class Python(Definitions):
    """Prints terms as code, and notes the users' primitives that the code calls."""

    def __init__(self) -> None:
        super().__init__()
        self.primitives: dict[Op, None] = {}
        self._locals: dict[Term, str] = {}  # of the expansion that is being written

    def name(self, symbol: Symbol) -> str:
        return self.variable(symbol, symbol.name)

    def printed(self, term: Term) -> Printed:
        return (self._locals[term], ATOM) if term in self._locals else super().printed(term)

    def callee(self, term: Term) -> str:
        op = term.op
        if not is_built_in(op):
            primitive = op.primitive if isinstance(op, UnseenRule) else op
            self.primitives[primitive] = None
            rule = f".rules[{op.i}]" if isinstance(op, UnseenRule) else ""
            return self.variable(primitive, primitive.name) + rule
        if op in PRELUDE:
            return self.copied(PRELUDE[op], PRELUDE[op].__name__)
        return self.numpy(op.name) if op in AS_IN_NUMPY else self.operation(op)

    def call(self, term: Term) -> tuple[str, list[str]]:
        op = term.op
        if op.spelling or op in PRELUDE or op in AS_IN_NUMPY or not is_built_in(op):
            return super().call(term)
        args = [self(arg) for arg in term.args]
        if op.composite and not is_record(term):
            return self._expansion(term), args
        return self.callee(term), args + [f"{key}={self.setting(x)}" for key, x in term.params.items()]

    def _expansion(self, term: Term) -> str:
        """A function that does what `term`'s forward does, in the operations that this is written in."""
        names = [x.name for x in inspect.signature(term.op.forward).parameters.values()]
        names = names if len(names) >= len(term.args) else [f"x{i}" for i in range(len(term.args))]
        blanks = [Symbol(name, arg) for name, arg in zip(names, term.args)]
        result = rewrite(term_of(term.op.forward(*map(Symbolic, blanks), **term.params)), [NOTATION])
        outer, self._locals = self._locals, {x: x.name for x in blanks}
        uses = Counter(arg for part in parts(result) for arg in part.args)
        body = [f"  # with {', '.join(self.settings(term))}" if self.settings(term) else ""]
        for part in parts(result):
            if part.args and uses[part] > 1:
                body.append(f"    v{len(body)} = {self(part)}")
                self._locals[part] = f"v{len(body) - 1}"
        text = f"({', '.join(x.name for x in blanks)}):" + "\n".join([*body, f"    return {self(result)}"])
        self._locals = outer
        definition = f"def {(name := self.variable((term.op, text), term.op.name))}{text}"
        self.functions += [definition] * (definition not in self.functions)
        return name


def module(reverse: Reverse, forward: Lines, backward: Lines, notes: list[str]) -> str:
    code = Python()
    inputs = reverse.forward.inputs
    defaults = {x: recorded_value(x) for x in reverse.forward.unnamed if math.prod(x.shape) <= SMALL}
    inputs = [*inputs, *reverse.seeds.values()]
    for x in [*inputs, *forward, *backward]:  # a name that can stay as it is has the first claim to it
        if x.name.isidentifier():
            code.name(x)
    body, given = [], code.copied(prelude.given, "given")
    for x in inputs:
        arguments = f"{_quoted(x.name)}, {x.shape}, {_quoted(x.dtype.name)}"
        if x.of:
            body.append(f"leaves.setdefault({_quoted(x.name)}, np.ones({x.shape}))")
        elif (value := defaults.get(x)) is not None:
            body.append(f"leaves.setdefault({_quoted(x.name)}, {code.setting(value)})")
        body.append(f"{code.name(x)} = {given}(leaves, {arguments})")
    for title, lines in (("Forward", forward), ("Backward", backward)):
        body += ["", f"# {title}"]
        body += [f"{code(x)} = {code(_runnable(term))}" for x, term in lines.items()]
    body[:0] = [
        f"{code.variable(op, op.name)} = leaves[{_quoted(op.name)}]  # a primitive that NumPy cannot spell"
        for op in code.primitives
    ]
    body += ["", "gradients = {"]
    for x in reverse.forward.inputs:
        if gradient := reverse.lines.gradient_of.get(x):
            body.append(f"    {_quoted(x.name)}: np.array({code.name(gradient)}, {_quoted(x.dtype.name)}),")
    results = ", ".join(map(code.name, reverse.forward.results))
    body += ["}", f"return {results if len(reverse.forward.results) == 1 else f'({results})'}, gradients"]

    comments = [f"# {line}" for note in notes for line in textwrap.wrap(note, 100)]
    head = ['"""A forward and a backward pass, derived by the chain rule."""', "", *code.imports]
    function = [
        *comments,
        '@np.errstate(all="ignore")  # a branch that is not taken may hold anything',
        "def forward_backward(**leaves):",
        '    """The value, and a dict with the gradient of each leaf that requires one."""',
        textwrap.indent("\n".join(body), "    "),
    ]
    return "\n\n\n".join(["\n".join(head), "\n".join(function), *code.functions]) + "\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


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
    if term.is_a(ops.log_loss) and (a := meaning(term.args[0])).is_a(ops.sigmoid):
        return call(ops.logit_loss, _runnable(a.args[0]), _runnable(term.args[1]))
    if term.is_a(ops.log_loss) and (log_a := _logarithm(a, False)) and (log_not_a := _logarithm(a, True)):
        y = _runnable(term.args[1])
        return call(ops.subtract, call(ops.multiply, y, call(ops.subtract, log_not_a, log_a)), log_not_a)
    return _logarithm(term.args[0], False) if term.is_a(ops.log) else None


def _logarithm(a: Term, flipped: bool, steps: int = 0) -> Term | None:
    a = meaning(a)
    if a.is_a(ops.sigmoid):
        z = _runnable(a.args[0])
        return call(ops.negative, call(ops.softplus, z if flipped else call(ops.negative, z)))
    if a.is_a(ops.softmax) and not flipped:
        return call(ops.log_softmax, _runnable(a.args[0]), **a.params)
    if a.is_a(ops.subtract) and is_number(a.args[0], 1) and steps < 8:
        return _logarithm(a.args[1], not flipped, steps + 1)
    if a.is_a(ops.reshape, ops.transpose, ops.getitem) and steps < 8:
        inner = _logarithm(a.args[0], flipped, steps + 1)
        return inner and a.with_args([inner, *a.args[1:]])
    return None
