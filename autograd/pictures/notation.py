"""How a picture writes an operation."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

from ..formulas.local import local_derivative
from ..formulas.text import Text
from ..graph import Node
from ..ops import Op
from ..ops.activations import sigmoid
from ..ops.arithmetic import add, divide, multiply, power, subtract
from ..ops.functions import maximum, minimum
from ..ops.indexing import getitem
from ..ops.linalg import linear, matmul
from ..ops.logic import equal, not_equal
from ..ops.results import field, whole_field
from ..ops.shape import transpose
from ..ops.updates import setitem
from .readings import number

TYPOGRAPHY = {"*": "×", "-": "−", "<=": "≤", ">=": "≥", "!=": "≠", "[]": "[…]", "[]=": "[…] ="}
COMMUTATIVE = {add, multiply, equal, not_equal, maximum, minimum}
PRECEDENCE = {add: 1, subtract: 1, linear: 1, multiply: 2, divide: 2, matmul: 2, power: 3}
MAX_SETTING_LENGTH = 24
MAX_LINES = 4


def symbol(op: Op) -> str:
    return op.name if op is transpose else TYPOGRAPHY.get(op.symbol, op.symbol)


def visible(text: str) -> str:
    """`text` with the characters that XML forbids, or that would not show, spelled as Python does."""
    unseen = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unseen else c for c in text)


def shortened(text: str, longest: int) -> str:
    """`text` with its middle left out, since names that are long tend to differ at their ends."""
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def count(n: int, thing: str) -> str:
    return f"{n:,} {thing}{'' if n == 1 else 's'}"


def expression(node: Node, word: str, operands: Sequence[str]) -> str:
    """The whole step, whose operation is called `word`: `a − b`, `tanh(z)`, `x[1:, 0]`."""
    if node.op is getitem:
        return operands[0] + _index(node, operands[1:])
    if node.op in (field, whole_field):
        return f"{operands[0]}[{(node.inputs[0].dtype.names or ()).index(node.params['name'])}]"
    if node.op is setitem:
        return f"{operands[0]} with {_index(node, operands[2:])} = {operands[1]}"
    if node.op is linear:
        return "{} @ {}.T + {}".format(*operands)
    if _is_dot_t(node):
        return f"{operands[0]}.T"
    if is_sign(word) and len(operands) == 1:
        return word + operands[0]
    if is_sign(word) and len(operands) == 2:
        left, right = operands
        left = f"({left})" if node.op is power and left[0] == "−" else left
        return f"{left} {word} ({right})" if right[0] == "−" else f"{left} {word} {right}"
    return f"{word}({', '.join([*_few(operands), *_settings(node)])})"


def needs_brackets(inner: Node, outer: Node, position: int) -> bool:
    """Whether the expression of `inner` needs them, as that operand of `outer`."""
    assert inner.op is not None and outer.op is not None
    if inner.op is getitem or not (inner.op is linear or is_sign(symbol(inner.op))):
        return False
    if outer.op in (getitem, setitem) or _is_dot_t(outer):
        return position == 0
    if outer.op is linear or outer.op is power:
        return True
    return is_sign(symbol(outer.op)) and PRECEDENCE.get(inner.op, 0) < PRECEDENCE.get(outer.op, 4) + position


def label(node: Node, word: str, operands: Sequence[str], plain: bool) -> list[str]:
    """The lines inside an operation's shape. `plain` says that an arrow tells all about each operand.

    The symbol stands alone where that is enough; the operands are spelled out where their order matters.
    """
    if node.op is getitem:
        return [_index(node, operands[1:])]
    if node.op is setitem or node.op is linear or _is_dot_t(node):
        return [expression(node, word, operands)]
    if plain and (not is_sign(word) if len(operands) == 1 else node.op in COMMUTATIVE):
        return [word, *_settings(node)]
    if is_sign(word) and len(operands) <= 2:
        text = expression(node, word, operands)
        return [text] if len(text) <= 24 or len(operands) == 1 else [operands[0], word, operands[1]]
    return [word, f"({', '.join(_few(operands))})", *_settings(node)]


class Derivative:
    """The local derivative of `node` by its input `i`, with blanks for the names or numbers of its values.

    If `is_factor` it multiplies the upstream gradient; otherwise it is a rule that acts on it.
    """

    def __init__(self, node: Node, i: int, transposed: bool) -> None:
        self.is_factor = node.op is not None and node.op.kind == "elementwise"
        self._values = [node, *node.inputs]
        # The users' names go in last, so that nothing here can alter them.
        text = local_derivative(node, i, lambda x: f"_{self._values.index(x)}_")
        text = re.sub(r"\b\d+\.\d+(e[-+]\d+)?", lambda digits: number(float(digits[0])), text)
        text = re.sub(r"\*\*2(?![\d.])", "²", text).replace(" * ", " × ")
        text = re.sub(r"-", "−", text).replace(":−", ":-").replace(f"{sigmoid.name}(", f"{sigmoid.symbol}(")
        text = re.sub(r"\s*[<>!]=\s*", lambda sign: f" {TYPOGRAPHY[sign[0].strip()]} ", text)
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
                is_followed = blank.string.startswith((".", "[", "²", "**"), blank.end())
                return f"({upstream})" if is_followed and "/" in upstream else upstream
            name = name_of(self._values[int(blank[1])])
            return name[:-2] if blank[2] and name.endswith(".T") else name + blank[2]

        lines: list[str] = []
        for part in re.split(r" (?=[+−×/@] (?![^(]*\) [+−×/@]))|(?<=,) ", self._text):
            part = re.sub(r"\bg\b|_(\d+)_((?:\.T)?)", fill, part)
            if lines and len(lines[-1]) + len(part) < width:
                lines[-1] += f" {part}"
            else:
                lines.append(part)
        return lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 1], "…"]


def _transposed(text: str) -> str:
    if not (product := re.fullmatch(r"(\w+)(\.T)? @ (\w+)(\.T)?", text)):
        return f"({text}).T"
    return f"{product[3]}{'' if product[4] else '.T'} @ {product[1]}{'' if product[2] else '.T'}"


def is_sign(word: str) -> bool:
    return not any(character.isalpha() for character in word)


def _is_dot_t(node: Node) -> bool:
    return node.op is transpose and len(node.shape) <= 2 and not _settings(node)


def _few(operands: Sequence[str]) -> Sequence[str]:
    return operands if len(operands) <= 4 else [*operands[:2], "…", operands[-1]]


def _settings(node: Node) -> list[str]:
    """The settings that the shapes in the picture do not make plain."""
    axes = tuple(range(len(node.inputs[0].shape)))
    obvious = {"axis": axes, "axes": axes[::-1]}
    shown = []
    for key, value in node.params.items():
        if key in ("keepdims", "shape", "indices") or (type(value) is tuple and value == obvious.get(key)):
            continue
        if type(value) is tuple and len(value) == 1:
            value = value[0]
        shown.append(f"{key}={shortened(' '.join(str(value).split()), MAX_SETTING_LENGTH)}")
    return shown


def _index(node: Node, indices: Sequence[str]) -> str:
    arrays = iter(indices)
    parts = [next(arrays) if isinstance(x, str) else Text().index_part(x) for x in node.params["index"]]
    return f"[{', '.join(parts)}]"
