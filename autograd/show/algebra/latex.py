"""Formulas as LaTeX, in the part of it that KaTeX, MathJax and amsmath all have."""

from __future__ import annotations

import re

from .terms import ONE_HOT, OUTER, Number, Symbol, Term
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
ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{} "},
    **{"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "<": "{<}", ">": "{>}"},
    **{c: rf"\text{{{c}}}" for c in "-'\"`"},
}
FUNCTIONS = {"sigmoid": r"\sigma", "relu": r"\operatorname{ReLU}"} | {
    name: f"\\{name}"
    for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "max", "min", "det")
}


def literal(text: str) -> str:
    """Any text, upright and with no effect on the formula round it."""

    def character(c: str) -> str:
        return ESCAPES.get(c) or (c if c.isalnum() else f"{{{c}}}") if c.isascii() else rf"\text{{{c}}}"

    return rf"\mathrm{{{''.join(map(character, escaped(text)))}}}"


def _word(word: str) -> str:
    return (
        word if len(word) == 1 or word.isdigit() else f"\\{word}" if GREEK.fullmatch(word) else literal(word)
    )


def _bracketed(text: str) -> str:
    return rf"\left({text}\right)"


class Latex(Text):
    def link(self, upstream: Symbol | None, of: Symbol, by: Symbol) -> str:
        return (
            rf"{self(upstream) if upstream else 1} \times \frac{{\partial {self(of)}}}{{\partial {self(by)}}}"
        )

    def bracketed(self, text: str) -> str:
        return _bracketed(text)

    def name(self, symbol: Symbol) -> str:
        """W1 is layer 1's, and the scalar w1 is the first of several."""
        if symbol.of and symbol.name == f"d{symbol.of.name}":
            return "d" + self.name(symbol.of)
        if not (match := NUMBERED.fullmatch(symbol.name)):
            return literal(symbol.name)
        stem, digits, index, suffix = match.groups()
        layer = digits if symbol.shape else None
        below = [_word(part) for part in (None if layer else digits, index, suffix) if part]
        return (
            _word(stem) + (f"_{{{','.join(below)}}}" if below else "") + (f"^{{[{layer}]}}" if layer else "")
        )

    def printed(self, term: Term) -> Printed:
        if isinstance(term, Number):
            mantissa, _, exponent = self.setting(term.value).removesuffix(".0").partition("e")
            if isinstance(term.value, bool) or term.value != term.value:
                return literal(str(term.value)), ATOM
            if exponent:
                return rf"{mantissa} \cdot 10^{{{int(exponent)}}}", PRODUCT
            return mantissa.replace("inf", r"\infty"), SIGN if term.value < 0 else ATOM
        if term.is_a("negative", "invert"):
            sign = "-" if term.is_a("negative") else r"\lnot "
            return sign + self._factor(term.args[0]), SIGN
        if term.is_a("transpose") and transposition(term):
            return self._raised(term.args[0], r"\top"), POWER
        if term.is_a("inv"):
            return self._raised(term.args[0], "-1"), POWER
        if term.is_a("sum", "mean"):
            return self._sum(term), SUM
        if term.op is OUTER:
            return rf"{self(term.args[0], POWER)} \, {self._raised(term.args[1], TOP)}", PRODUCT
        return super().printed(term)

    def infix(self, term: Term, symbol: str, binding: int) -> Printed:
        a, b = term.args
        if term.is_a("power"):
            return self._raised(a, self(b)), POWER
        if term.is_a("divide"):
            if not b.shape and (a.is_a("sum", "matmul", "add", "subtract") and a.shape or a.is_a("sum")):
                factor = self(a) if a.is_a("sum", "matmul") else self(a, PRODUCT)
                return rf"\frac{{1}}{{{self(b)}}} {factor}", SUM if a.is_a("sum") else PRODUCT
            if a.is_a("negative"):
                return rf"-\frac{{{self(a.args[0])}}}{{{self(b)}}}", SIGN
            return rf"\frac{{{self(a)}}}{{{self(b)}}}", POWER
        if term.is_a("multiply", "matmul"):
            return self._product(term), PRODUCT
        left = self(a, binding + (binding == COMPARISON))
        right = self(b) if b.is_a("sum", "mean") and binding == SUM else self(b, binding + 1)
        return (
            f"{left} {SIGNS.get(symbol, symbol)} {_bracketed(right) if right[0] == '-' and binding == SUM else right}",
            binding,
        )

    def _product(self, term: Term) -> str:
        a, b = term.args
        entrywise = term.is_a("multiply") and bool(a.shape and b.shape)
        mixed = (entrywise and a.is_a("matmul")) or (term.is_a("matmul") and a.is_a("multiply"))
        left = self(a, SIGN if mixed else PRODUCT)
        right = self(b) if b.is_a("matmul") and not a.shape else self(b, POWER)
        vectors = term.is_a("matmul") and a.ndim == b.ndim == 1
        return (
            left
            + (r" \odot " if entrywise else r" \cdot " if vectors or right[0].isdigit() else r" \, ")
            + right
        )

    def _factor(self, term: Term) -> str:
        return self(term) if term.is_a("sum", "mean") else self(term, PRODUCT)

    def _raised(self, base: Term, exponent: str) -> str:
        text = self(base, ATOM)
        if isinstance(base, Symbol) and text.endswith("]}") and "^{[" in text:
            return text[:-1] + exponent + "}" if exponent == TOP else f"{_bracketed(text)}^{{{exponent}}}"
        return f"{text}^{{{exponent}}}"

    def _sum(self, term: Term) -> str:
        axis = settings_of(term).get("axis")
        along = "" if axis is None else rf"_{{\text{{axis }}{str(axis).strip('()')}}}"
        if term.is_a("sum"):
            return rf"\sum{along} {self(term.args[0], POWER)}"
        return rf"\operatorname{{mean}}{along}{_bracketed(self(term.args[0]))}"

    def method(self, term: Term) -> str | None:
        if term.is_a("getitem"):
            index = self.index(term.params["index"], iter(term.args[1:]))
            return rf"{self(term.args[0], ATOM)}\left[{index}\right]"
        return None

    def index_part(self, part: object) -> str:
        return r"\ldots" if part is ... else literal(super().index_part(part))

    def setting(self, value: object) -> str:
        text = super().setting(value)
        return (
            text
            if isinstance(value, int | float) and not isinstance(value, bool)
            else literal(Text().setting(value))
        )

    def place(self, index: str) -> str:
        return rf"\left[{index}\right]"

    def keyword(self, key: str) -> str:
        return literal(key)

    def function(self, term: Term) -> str:
        if term.is_a("sqrt"):
            return rf"\sqrt{{{self(term.args[0])}}}"
        if term.is_a("absolute", "fabs"):
            return rf"\left|{self(term.args[0])}\right|"
        if term.is_a("where"):
            condition, a, b = map(self, term.args)
            cases = rf"{a} & \text{{if }} {condition} \\ {b} & \text{{otherwise}}"
            return rf"\left\{{\begin{{array}}{{ll}} {cases} \end{{array}}\right\}}"
        name, arguments = self.call(term)
        built_in = term.is_a(name) or term.op is ONE_HOT
        written = FUNCTIONS.get(name) if built_in else None
        return (written or literal(name)) + _bracketed(", ".join(arguments))
