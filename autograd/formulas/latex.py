"""Formulas as LaTeX, in the part of it that KaTeX, MathJax and amsmath all have."""

from __future__ import annotations

import re

from . import operations as ops
from .symbolic import is_built_in
from .terms import Number, Symbol, Term
from .text import (
    ATOM,
    COMPARISON,
    POWER,
    PRODUCT,
    SIGN,
    SUM,
    Printed,
    Text,
    escaped,
    settings_of,
    transposition,
)

TOP = r"\top"
GREEK = re.compile(
    "alpha|beta|epsilon|zeta|eta|iota|kappa|mu|nu|rho|tau|chi|[Gg]amma|[Dd]elta|[Tt]heta|[Ll]ambda|[Xx]i|[Pp]i"
    "|[Ss]igma|[Pp]hi|[Pp]si|[Oo]mega"
)
NUMBERED = re.compile(r"([A-Za-z]+)(?:([0-9]+)|\[([0-9]+)\])?(?:_([A-Za-z0-9]+))?")
SIGNS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "&": r"\land", "|": r"\lor", "^": r"\oplus"}
PLAIN = re.compile(r"""([^#$%&_{}\\^~<>|]+)|(.)""")  # what may stand in \text, or else one character
ESCAPES = {"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "<": "<", ">": ">", "|": "|"}
FUNCTIONS = {ops.sigmoid: r"\sigma", ops.relu: r"\operatorname{ReLU}", ops.trace: r"\operatorname{tr}"}
COMMANDS = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "max", "min", "det")  # LaTeX's own


def literal(text: str) -> str:
    """Any text, upright and with no effect on the formula round it."""
    if text.isascii() and text.isalnum():
        return rf"\mathrm{{{text}}}"
    pieces = [
        rf"\text{{{plain}}}" if plain else "{" + ESCAPES.get(sign, f"\\{sign}") + "}"
        for plain, sign in PLAIN.findall(escaped(text))
    ]
    return pieces[0] if len(pieces) == 1 else f"{{{''.join(pieces)}}}"


def _word(word: str) -> str:
    return (
        word if len(word) == 1 or word.isdigit() else f"\\{word}" if GREEK.fullmatch(word) else literal(word)
    )


def _bracketed(text: str) -> str:
    return rf"\left({text}\right)"


class Latex(Text):
    def link(self, upstream: Term, of: Symbol, by: Symbol, m: Symbol | None) -> str:
        local = rf"\frac{{\partial {self(of)}}}{{\partial {self(by)}}}"
        return (rf"\frac{{1}}{{{self(m)}}} " if m else "") + rf"{self(upstream, PRODUCT)} \times {local}"

    def bracketed(self, text: str) -> str:
        return _bracketed(text)

    def name(self, symbol: Symbol) -> str:
        """W1 is layer 1's, and the scalar w1 is the first of several."""
        if symbol.of and symbol.name == f"d{symbol.of.name}":
            return "d" + self.name(symbol.of)
        if not (match := NUMBERED.fullmatch(symbol.name)):
            return literal(symbol.name)
        stem, digits, index, suffix = match.groups()
        if len(stem) == 2 and stem.istitle() and not (suffix or GREEK.fullmatch(stem)):  # Wq
            stem, suffix = stem[0], stem[1]
        is_layer = symbol.shape and stem not in ("t", "g", "c", "p")  # those are only counted
        layer = (digits or index) if is_layer else None
        below = [index if digits else None, suffix] if layer else [digits, index, suffix]
        subscript = ",".join(_word(part) for part in below if part)
        return _word(stem) + f"_{{{subscript}}}" * bool(subscript) + f"^{{[{layer}]}}" * bool(layer)

    def printed(self, term: Term) -> Printed:
        if isinstance(term, Number):
            mantissa, _, exponent = self.setting(term.value).removesuffix(".0").partition("e")
            if isinstance(term.value, bool) or term.value != term.value:
                return literal(str(term.value)), ATOM
            if exponent:
                return rf"{mantissa} \cdot 10^{{{int(exponent)}}}", PRODUCT
            return mantissa.replace("inf", r"\infty"), SIGN if term.value < 0 else ATOM
        if term.is_a(ops.negative, ops.invert):
            sign = "-" if term.is_a(ops.negative) else r"\lnot "
            return sign + self._factor(x := term.args[0]), SUM if x.is_a(ops.sum) else SIGN
        if term.is_a(ops.transpose) and transposition(term):
            return self._raised(term.args[0], r"\top"), POWER
        if term.is_a(ops.eye):
            return f"I_{{{term.shape[0]}}}", ATOM
        if term.is_a(ops.solve):
            return rf"{self._raised(term.args[0], '-1')} \, {self(term.args[1], POWER)}", PRODUCT
        if term.is_a(ops.inv):
            return self._raised(term.args[0], "-1"), POWER
        if term.is_a(ops.sum, ops.mean):
            return self._sum(term), SUM if term.is_a(ops.sum) else POWER
        if term.op is ops.outer:
            return rf"{self(term.args[0], POWER)} \, {self._raised(term.args[1], TOP)}", PRODUCT
        return super().printed(term)

    def infix(self, term: Term, symbol: str, binding: int) -> Printed:
        a, b = term.args
        if term.is_a(ops.power):
            return self._raised(a, self(b)), POWER
        if term.is_a(ops.divide):
            return self._quotient(a, b)
        if term.is_a(ops.multiply, ops.matmul):
            return self._product(term), PRODUCT
        left = self(a, binding + (binding == COMPARISON))
        right = self._factor(b) if binding == SUM else self(b, binding + 1)
        return f"{left} {SIGNS.get(symbol, symbol)} {right}", binding

    def _quotient(self, a: Term, b: Term) -> Printed:
        if a.is_a(ops.negative):
            text, binding = self._quotient(a.args[0], b)
            return f"-{text}", min(binding, SIGN)
        if not b.shape and (a.is_a(ops.sum) or (a.shape and a.is_a(ops.matmul, ops.add, ops.subtract))):
            return rf"\frac{{1}}{{{self(b)}}} \, {self._factor(a)}", SUM if a.is_a(ops.sum) else PRODUCT
        return rf"\frac{{{self(a)}}}{{{self(b)}}}", POWER

    def _product(self, term: Term) -> str:
        a, b = term.args
        entrywise = term.is_a(ops.multiply) and bool(a.shape and b.shape)
        mixed = (entrywise and a.is_a(ops.matmul)) or (term.is_a(ops.matmul) and a.is_a(ops.multiply))
        left = self(a, SIGN if mixed else PRODUCT)
        right = self(b) if b.is_a(ops.matmul) and not a.shape else self(b, POWER)
        if entrywise:
            return rf"{left} \odot {right}"
        vectors = term.is_a(ops.matmul) and a.ndim == b.ndim == 1
        runs_together = right[0].isdigit() or (isinstance(a, Symbol) and a.of and not a.shape)  # da a
        return rf"{left} \cdot {right}" if vectors or runs_together else rf"{left} \, {right}"

    def _factor(self, term: Term) -> str:
        """What follows a sign. A sum needs no brackets there, and a second sign does."""
        text = self(term, PRODUCT if term.is_a(ops.add, ops.subtract) else SUM)
        return _bracketed(text) if text.startswith("-") else text

    def _raised(self, base: Term, exponent: str) -> str:
        text = self(base, ATOM)
        if isinstance(base, Symbol) and text.endswith("]}") and "^{[" in text:
            return text[:-1] + exponent + "}" if exponent == TOP else f"{_bracketed(text)}^{{{exponent}}}"
        return f"{text}^{{{exponent}}}"

    def _sum(self, term: Term) -> str:
        axis = settings_of(term).get("axis")
        along = "" if axis is None else rf"_{{\text{{axis }}{str(axis).strip('()')}}}"
        if term.is_a(ops.sum):
            return rf"\sum{along} {self(term.args[0], POWER)}"
        return rf"\operatorname{{mean}}{along}{_bracketed(self(term.args[0]))}"

    def method(self, term: Term) -> str | None:
        if term.is_a(ops.getitem):
            index = self.index(term.params["index"], iter(term.args[1:]))
            return rf"{self(term.args[0], ATOM)}\left[{index}\right]"
        return super().method(term) if term.is_a(ops.field) else None

    def index_part(self, part: object) -> str:
        return r"\ldots" if part is ... else literal(super().index_part(part))

    def setting(self, value: object) -> str:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return super().setting(value)
        return literal(Text().setting(value))

    def place(self, index: str) -> str:
        return rf"\left[{index}\right]"

    def keyword(self, key: str) -> str:
        return literal(key)

    def function(self, term: Term) -> str:
        if term.is_a(ops.sqrt):
            return rf"\sqrt{{{self(term.args[0])}}}"
        if term.is_a(ops.absolute, ops.fabs):
            return rf"\left|{self(term.args[0])}\right|"
        if term.is_a(ops.where):
            condition, a, b = map(self, term.args)
            cases = rf"{a} & \text{{if }} {condition} \\ {b} & \text{{otherwise}}"
            return rf"\left\{{\begin{{array}}{{ll}} {cases} \end{{array}}\right\}}"
        name, arguments = self.call(term)
        written = f"\\{name}" if name in COMMANDS and is_built_in(term.op) else FUNCTIONS.get(term.op)
        return (written or literal(name)) + _bracketed(", ".join(arguments))
