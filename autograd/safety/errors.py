"""Errors in the user's terms: their names for the operands, their line, and what to write instead."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node
from ..libraries import is_ours
from ..ops import OPS, Op, Params, Value
from ..ops.arithmetic import add, divide, multiply, power, subtract
from ..ops.indexing import getitem, scatter
from ..ops.linalg import matmul
from ..ops.shape import broadcast_to, concatenate, reshape
from ..ops.updates import setitem

VERBS = {
    add: "add {} and {}",
    subtract: "subtract {1} from {0}",
    multiply: "multiply {} by {} elementwise",
}
VERBS |= {divide: "divide {} by {}", power: "raise {} to the power {}"}

Shape = tuple[int, ...]


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_library(frame: FrameType) -> bool:
    """Whether it runs code of NumPy, the engine, or a library that is built on the engine."""
    return (package := package_of(frame)) == "numpy" or is_ours(package)


def users_frame() -> FrameType:
    """The innermost call that is not the library's own."""
    frame = sys._getframe()
    while frame.f_back and is_library(frame):
        frame = frame.f_back
    return frame


def name_of(node: Node, operand: Any = None) -> str | None:
    """The node's own name, or else that of a variable of the user's that holds the operand."""
    if operand is None and node.owner:
        operand = node.owner()
    if node.name or operand is None or type(operand) in (int, float, bool):
        return node.name
    frame = users_frame()
    variables = [*frame.f_locals.items(), *frame.f_globals.items()]
    return next(
        (name for name, x in variables if x is operand and name.isidentifier() and name[0] != "_"), None
    )


class Item(NamedTuple):
    """An operand, as an error shows it."""

    name: str | None
    shape: Shape
    stand_in: str  # what a suggestion calls it if it has no name

    def __str__(self) -> str:
        return f"{self.name} {self.shape}" if self.name else f"an array {self.shape}"

    def code(self, suffix: str = "") -> str:
        return (self.name or self.stand_in) + suffix


def _broadcast(*shapes: Shape) -> bool:
    return _clash(shapes) is None


def _clash(shapes: Sequence[Shape]) -> tuple[int, list[int]] | None:
    """The first axis from the end along which these shapes cannot be broadcast, and its sizes."""
    for axis, sizes in enumerate(itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1)):
        if len(distinct := [n for n in dict.fromkeys(sizes) if n != 1]) > 1:
            return -1 - axis, distinct
    return None


def _inner(a: Shape, b: Shape) -> tuple[int, int]:
    return a[-1], b[-min(len(b), 2)]


def _flipped(x: Item) -> tuple[str, Shape]:
    return x.code(".T" if len(x.shape) == 2 else ".mT"), x.shape[:-2] + x.shape[:-3:-1]


def _ask(fixes: Iterator[str]) -> str:
    found = list(dict.fromkeys(fixes))[:2]
    return f". Did you mean {' or '.join(found)}?" if found else ""


def _product_fixes(a: Item, b: Item) -> Iterator[str]:
    (left, left_shape), (right, right_shape) = _flipped(a), _flipped(b)
    options = [(right, a.shape, right_shape), (left, left_shape, b.shape)]
    options += [(f"{b.code()} @ {a.code()}", b.shape, a.shape)]
    return (text for text, x, y in options if len(set(_inner(x, y))) == 1)


def _product(a: Item, b: Item) -> str | None:
    start = f"cannot multiply {a} by {b}"
    if not (a.shape and b.shape):
        return f"{start}: @ takes no scalars. Did you mean *?"
    m, n = _inner(a.shape, b.shape)
    if m != n:
        return f"{start}: inner sizes {m} and {n} differ{_ask(_product_fixes(a, b))}"
    if not _broadcast(a.shape[:-2], b.shape[:-2]):
        return f"{start}: batch shapes {a.shape[:-2]} and {b.shape[:-2]} do not broadcast"
    return None


def _elementwise_fixes(op: Op, items: Sequence[Item]) -> Iterator[str]:
    shapes = [x.shape for x in items]
    if op is multiply and len(set(_inner(*shapes))) == 1:
        yield f"{items[0].code()} @ {items[1].code()}"
    for i, x in reversed(list(enumerate(items))):
        others = shapes[:i] + shapes[i + 1 :]
        missing = max(map(len, others)) - len(x.shape)
        if x.shape and missing > 0 and _broadcast(x.shape + (1,) * missing, *others):
            yield x.code(f"[{':' if len(x.shape) == 1 else '...'}{', None' * missing}]")
        elif len(x.shape) > 1 and _broadcast(_flipped(x)[1], *others):
            yield _flipped(x)[0]


def _elementwise(op: Op, items: Sequence[Item]) -> str | None:
    if (clash := _clash([x.shape for x in items])) is None:
        return None
    axis, sizes = clash
    listed = f"{', '.join(map(str, items[:-1]))} and {items[-1]}"
    action = VERBS[op].format(*items) if op in VERBS else f"apply {op.symbol} to {listed}"
    reason = f"sizes {' and '.join(map(str, sizes))} differ along axis {axis}"
    return f"cannot {action}: {reason}{_ask(_elementwise_fixes(op, items))}"


def _joining(items: Sequence[Item], axis: int) -> str | None:
    first = items[0]

    def fit(shape: Shape, i: int) -> bool:
        wanted = first.shape
        return len(shape) == len(wanted) and shape[:i] + shape[i + 1 :] == wanted[:i] + wanted[i + 1 :]

    for x in items:
        if not fit(x.shape, axis):
            fixes = [f"axis={i}" for i in range(len(first.shape)) if all(fit(y.shape, i) for y in items)]
            fixes += [_flipped(x)[0]] if fit(_flipped(x)[1], axis) else []
            if len(x.shape) + 1 == len(first.shape) and fit((*x.shape[:axis], 1, *x.shape[axis:]), axis):
                fixes += [f"np.expand_dims({x.code()}, {axis})"]
            return (
                f"cannot join {first} and {x} along axis {axis}: their other axes differ{_ask(iter(fixes))}"
            )
    return None


def explain(
    error: Exception, op: Op, args: Sequence[Value], inputs: Sequence[Node], params: Params
) -> Exception:
    """What to raise in place of `error`, which NumPy raised in `op`."""
    if OPS.get(op.name) is not op:  # a user's primitive speaks for itself
        return error
    stand_ins = ["left", "right"] if len(inputs) == 2 else [f"operand{i}" for i in range(len(inputs))]
    items = [Item(name_of(n, x), n.shape, s) for n, x, s in zip(inputs[:64], args, stand_ins)]
    message = None
    if op is matmul:
        message = _product(*items)
    elif op.kind == "elementwise":
        message = _elementwise(op, items)
    elif op is concatenate:
        message = _joining(items, params["axis"])
    elif op is reshape:
        size = np.prod(items[0].shape, dtype=int)
        message = f"cannot reshape {items[0]}, which has {size} entries, to {params['shape']}"
        message += ": one size may be -1, to be worked out" if -1 not in params["shape"] else ""
    elif op is broadcast_to:
        message = f"cannot broadcast {items[0]} to {params['shape']}: axes are matched from the last"
    if message:
        return ValueError(message)
    verb = {getitem: "index", setitem: "set entries of", scatter: "add"}.get(op)
    subject = f"{verb} {items[0]}" if verb else f"apply {op.name} to {' and '.join(map(str, items))}"
    plain = type(error) in (ValueError, IndexError, np.linalg.LinAlgError)
    return type(error)(f"cannot {subject}: {error}") if plain else error
