"""How a picture writes an operation."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from ..formulas.local import local_derivative
from ..graph import Node
from ..ops import Op
from ..ops.indexing import getitem
from ..ops.linalg import linear
from ..ops.updates import setitem
from .readings import number

SIGNS = {"*": "×", "-": "−", "<=": "≤", ">=": "≥", "!=": "≠", "[]": "[…]"}
ANY_ORDER = {"+", "*", "==", "!=", "&", "|", "^", "maximum", "minimum"}
LONGEST_SETTING = 24
MOST_LINES = 4


def symbol(op: Op | None) -> str:
    assert op is not None
    return SIGNS.get(op.symbol, op.symbol)


def visible(text: str) -> str:
    """`text` with the characters that XML forbids, or that would not show, spelled as Python does."""
    unseen = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unseen else c for c in text)


def dimensions(shape: tuple[int, ...]) -> str:
    return f"({shape[0]},)" if len(shape) == 1 else "×".join(map(str, shape))


def shortened(text: str, longest: int) -> str:
    """`text` with its middle left out, since names that are long tend to differ at their ends."""
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def expression(node: Node, operands: Sequence[str]) -> str:
    """The whole step: `a − b`, `tanh(z)`, `x[1:, 0]`."""
    op = node.as_written()[0]
    assert op is not None
    if op is getitem:
        return operands[0] + _index(node, operands[1:])
    if op is setitem:
        return f"{operands[0]}.at{_index(node, operands[2:])}.set({operands[1]})"
    if op is linear:
        return "{} @ {}.T + {}".format(*operands)
    if op.symbol == "T" and len(node.shape) <= 2 and not _settings(node):
        return f"{operands[0]}.T"
    if is_sign(op) and len(operands) == 1:
        return symbol(op) + operands[0]
    if is_sign(op) and len(operands) == 2:
        left, right = operands
        return (
            f"({left}) ** {right}" if op.symbol == "**" and left[0] == "−" else f"{left} {symbol(op)} {right}"
        )
    return f"{_word(op)}({', '.join([*_few(operands), *_settings(node)])})"


def label(node: Node, operands: Sequence[str], plain: bool) -> list[str]:
    """The lines inside an operation's shape. `plain` says that an arrow tells all about each operand.

    The symbol stands alone where that is enough; the operands are spelled out where their order matters.
    """
    op = node.as_written()[0]
    assert op is not None
    if op is getitem:
        return [_index(node, operands[1:])]
    if op is setitem or op is linear:
        return [expression(node, operands)]
    if plain and (not is_sign(op) if len(operands) == 1 else op.symbol in ANY_ORDER):
        return [symbol(op), *_settings(node)]
    if is_sign(op) and len(operands) <= 2:
        text = expression(node, operands)
        return [text] if len(text) <= 24 or len(operands) == 1 else [operands[0], symbol(op), operands[1]]
    return [_word(op), f"({', '.join(_few(operands))})", *_settings(node)]


class Derivative:
    """The local derivative of `node` by its input `i`, with blanks for the names or numbers of its values.

    If `is_factor` it multiplies the upstream gradient; otherwise it is a rule that acts on it.
    """

    def __init__(self, node: Node, i: int, transposed: bool) -> None:
        op, inputs, _ = node.as_written()
        self.is_factor = op is not None and op.kind == "elementwise"
        self._values = [node, *inputs]
        # The users' names go in last, so that nothing here can alter them.
        text = local_derivative(node, i, lambda x: f"_{self._values.index(x)}_")
        text = re.sub(r"\b\d+\.\d+(e[-+]\d+)?", lambda digits: number(float(digits[0])), text)
        text = re.sub(r"\*\*2(?![\d.])", "²", text).replace(" * ", " × ")
        text = re.sub(r"-", "−", text).replace(":−", ":-").replace("sigmoid(", "σ(")
        text = re.sub(r"\s*[<>!]=\s*", lambda sign: f" {SIGNS[sign[0].strip()]} ", text)
        bare = re.sub(r"\([^()]*\)", "", re.sub(r"\([^()]*\)", "", text))
        if self.is_factor and re.search(r"^−| [+−<>≤≥≠=&|]", bare):
            text = f"({text})"
        self.is_constant = "_" not in text
        if self.is_factor:
            text = f"g{text[1:]}" if text.startswith("1 / ") else f"g × {text}"
        self._text = _transposed(text) if transposed else text

    def lines(self, name_of: Callable[[Node], str], upstream: str, width: float = math.inf) -> list[str]:
        """The formula with its blanks filled in, broken before an operator wherever it is over `width`."""

        def fill(blank: re.Match[str]) -> str:
            if blank[0] == "g":
                return upstream
            name = name_of(self._values[int(blank[1])])
            return name[:-2] if blank[2] and name.endswith(".T") else name + blank[2]

        lines: list[str] = []
        for part in re.split(r" (?=[+−×/@] (?![^(]*\) [+−×/@]))|(?<=,) ", self._text):
            part = re.sub(r"\bg\b|_(\d+)_((?:\.T)?)", fill, part)
            if lines and len(lines[-1]) + len(part) < width:
                lines[-1] += f" {part}"
            else:
                lines.append(part)
        return lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "…"]


def _transposed(text: str) -> str:
    if not (product := re.fullmatch(r"(\w+)(\.T)? @ (\w+)(\.T)?", text)):
        return f"({text}).T"
    return f"{product[3]}{'' if product[4] else '.T'} @ {product[1]}{'' if product[2] else '.T'}"


def is_sign(op: Op | None) -> bool:
    return not any(character.isalpha() for character in symbol(op))


def _word(op: Op) -> str:
    return op.name if op.symbol == "T" else op.symbol


def _few(operands: Sequence[str]) -> Sequence[str]:
    return operands if len(operands) <= 4 else [*operands[:2], "…", operands[-1]]


def _settings(node: Node) -> list[str]:
    """The settings that the shapes in the picture do not make plain."""
    _, inputs, params = node.as_written()
    axes = tuple(range(len(inputs[0].shape)))
    obvious = {"axis": axes, "axes": axes[::-1]}
    shown = []
    for key, value in params.items():
        if key in ("keepdims", "shape", "indices") or (type(value) is tuple and value == obvious.get(key)):
            continue
        if type(value) is tuple and len(value) == 1:
            value = value[0]
        shown.append(f"{key}={shortened(' '.join(str(value).split()), LONGEST_SETTING)}")
    return shown


def _index(node: Node, indices: Sequence[str]) -> str:
    arrays = iter(indices)

    def written(part: Any) -> str:
        if isinstance(part, slice):
            bounds = ["" if n is None else str(n) for n in (part.start, part.stop, part.step)]
            return ":".join(bounds).removesuffix(":")
        return next(arrays) if isinstance(part, str) else "..." if part is ... else str(part)

    return f"[{', '.join(map(written, node.as_written()[2]['index']))}]"
