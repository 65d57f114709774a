"""Formulas as data. Each knows its shape, so that no rewrite can lose a broadcast unnoticed."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node
from ..ops import Op, Params, Value
from ..program.steps import CONSTANT, INPUT, DType, Shape, Step, key_of
from . import operations as ops

_KNOWN: weakref.WeakValueDictionary[Hashable, Term] = weakref.WeakValueDictionary()
_indices = itertools.count()


class Form(NamedTuple):
    shape: Shape
    dtype: DType


class Term(Step):
    """A step of a formula. Equal formulas are one object, for as long as any derivation uses them."""

    __slots__ = ("__weakref__", "arranged", "collected", "length", "shortest")

    args: tuple[Term, ...]

    def __init__(self, op: Op, args: tuple[Term, ...], params: Params, like: Form | Step | Node) -> None:
        super().__init__(op, args, params, like.shape, like.dtype)
        self.index = next(_indices)
        self.length: int = 1 + sum(arg.length for arg in args)  # how many names, numbers and operations
        self.arranged: Term | None = None  # what `arrange` made of it
        self.collected: Any = None  # and `collect`
        self.shortest: Term | None = None  # and `cancel`

    @property
    def is_elementwise(self) -> bool:
        return self.op.kind == "elementwise"

    def known_value(self) -> Value:
        """The value in the recorded pass, or None if a part of it has been released."""
        values = [arg.known_value() for arg in self.args]
        if any(value is None for value in values):
            return None
        return self.op.forward(*(values if self.is_elementwise else map(np.asarray, values)), **self.params)

    def with_args(self, args: Iterable[Term]) -> Term:
        """The same step on other inputs, which may change its shape only if it is elementwise."""
        args = tuple(args)
        if args == self.args:
            return self
        return make(self.op, args, self.params, None if self.is_elementwise else self)


class Number(Term):
    __slots__ = ()

    value: float

    def __init__(self, value: float) -> None:
        super().__init__(CONSTANT, (), {}, Form((), np.dtype(type(value))))
        self.value = value

    def known_value(self) -> Value:
        return self.value


class Symbol(Term):
    """A name: for an input or, with a `definition`, for the left side of a line."""

    __slots__ = ("definition", "name", "node", "of")

    def __init__(
        self, name: str, like: Form | Step | Node, definition: Term | None = None, of: Symbol | None = None
    ):
        super().__init__(INPUT, (), {}, like)
        self.name, self.definition = name, definition
        self.of = of  # what it is the gradient of
        self.node = (
            like if isinstance(like, Node) else None
        )  # the step of the recorded graph that it stands for

    def known_value(self) -> Value:
        if self.node or self.of or not self.definition:
            return self.node and self.node.known_value()
        return self.definition.known_value()


class Results(Symbol):
    """The names of an operation's several results, which stand together on the left side of a line."""

    __slots__ = ("fields",)

    def __init__(self, node: Node, definition: Term, fields: dict[str, Symbol]) -> None:
        super().__init__(", ".join(x.name for x in fields.values()), node, definition)
        self.fields = fields


def field_of(record: Term, name: str) -> Term:
    if isinstance(record, Results):
        return record.fields[name]
    return make(ops.field, [record], {"name": name}, Form(record.dtype[name].shape, record.dtype[name].base))


class Size(Symbol):
    """The length of an axis, or a count of entries, which `note` explains."""

    __slots__ = ("note",)

    def __init__(self, name: str, count: int, note: str) -> None:
        super().__init__(name, Form((), np.dtype(int)), number(count))
        self.value, self.note = count, note


def number(value: Any) -> Term:
    if isinstance(value, np.float32 | np.float16):
        value = float(str(value))  # 0.1, not 0.10000000149011612
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    value = float(value) if isinstance(value, np.floating) else value
    return _KNOWN.setdefault(repr(value), Number(value))


def is_number(term: Term, value: float) -> bool:
    return isinstance(term, Number) and term.value == value


def make(op: Op, args: Sequence[Term], params: Params, like: Form | Step | Node | None = None) -> Term:
    key = key_of(op, tuple(args), params)
    term = _KNOWN.get(key)
    if term is None:
        term = _KNOWN[key] = Term(op, tuple(args), params, like or _form(op, args, params))
    return term


def call(op: Op, *args: Term, **params: Any) -> Term:
    return make(op, args, params)


def spread(term: Term, shape: Shape) -> Term:
    """`term`, broadcast to `shape` if it does not have it yet."""
    if term.shape == shape:
        return term
    return make(ops.broadcast_to, (bare(term),), {"shape": shape}, Form(shape, term.dtype))


def transposed(matrix: Term) -> Term:
    return call(ops.transpose, matrix, axes=(1, 0))


def bare(term: Term) -> Term:
    while term.is_a(ops.broadcast_to):
        term = term.args[0]
    return term


def arithmetic(op: Op, *args: Term) -> Term:
    """Arithmetic on real numbers, even if these are truth values or small integers that would wrap round."""
    arrays = [arg for arg in args if not isinstance(arg, Number)]
    if arrays and all(arg.dtype.kind != "f" for arg in args):
        counts = len(arrays) < len(args) and arrays[0].dtype == bool  # 1 - mask is a whole number already
        narrow = not counts and all(arg.dtype != np.int64 for arg in arrays)
        if narrow and not (op is ops.divide or (op is ops.multiply and all(a.dtype == bool for a in arrays))):
            args = tuple(call(ops.multiply, number(1.0), a) if a is arrays[0] else a for a in args)
    return call(op, *args)


def parts(*terms: Term) -> list[Term]:
    """Every distinct part, down to the names, with inputs before their uses."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for arg in term.args:
                visit(arg)
            found[term] = None

    for term in terms:
        visit(term)
    return list(found)


def symbols_in(*terms: Term) -> list[Symbol]:
    return [part for part in parts(*terms) if isinstance(part, Symbol)]


def substitute(term: Term, replacement: Callable[[Term], Term | None]) -> Term:
    """Replace parts, the outermost first, with others of the same shape."""
    new = replacement(term)
    return new or term.with_args([substitute(arg, replacement) for arg in term.args])


def replaced(term: Term, replacements: Mapping[Term, Term | None]) -> Term:
    return substitute(term, lambda part: replacements.get(part))


def meaning(term: Term) -> Term:
    """What a name of the forward pass stands for."""
    return (term.definition or term) if isinstance(term, Symbol) and not term.of else term


@functools.cache
@np.errstate(all="ignore")
def _result_dtype(op: Op, kinds: tuple[str, ...], params: tuple[tuple[str, Any], ...]) -> np.dtype[Any]:
    ones = [{"bool": True, "int": 1, "float": 1.0}.get(kind) or np.ones(1, kind) for kind in kinds]
    return np.result_type(op.forward(*ones, **dict(params)))


def _form(op: Op, args: Sequence[Term], params: Params) -> Form:
    """The shape and dtype of a result, from NumPy itself, on stand-ins that take no memory."""
    if op.kind == "elementwise":
        weak = not all(isinstance(arg, Number) for arg in args)  # beside an array, a number adapts to it
        kinds = tuple(type(x.value).__name__ if weak and isinstance(x, Number) else x.dtype.str for x in args)
        shapes = {arg.shape for arg in args} - {()} or {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        return Form(shape, _result_dtype(op, kinds, tuple(params.items())))
    if op is ops.scatter:
        return Form(params["shape"], args[0].dtype)
    if op is ops.solve and args[0].ndim == 2:
        return Form(args[1].shape, np.result_type(args[0].dtype, args[1].dtype, 1.0))
    if op is ops.setitem:
        return Form(args[0].shape, args[0].dtype)
    if op is ops.matmul:  # which would take as long as the product itself
        a, b = args
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
        return Form(shape, np.result_type(a.dtype, b.dtype))
    with np.errstate(all="ignore"):
        masks = [op is ops.getitem and i and x.dtype == bool for i, x in enumerate(args)]
        values = [_mask(x) if is_mask else _stand_in(x) for x, is_mask in zip(args, masks)]
        result = np.asarray(op.forward(*values, **params))
    return Form(result.shape, result.dtype)


def _mask(term: Term) -> Value:
    if (mask := term.known_value()) is None:
        raise RuntimeError(
            "derive cannot tell how many entries a large boolean index picked, for its values have been "
            "released: keep the mask in a variable, as a Tensor, or write the step with np.where"
        )
    return mask


def _stand_in(term: Term) -> Value:
    n = term.shape[-1] if term.ndim else 0
    if term.dtype.kind == "f" and term.shape[-2:] == (n, n):  # which `solve` and its like accept
        return np.broadcast_to(np.eye(n, dtype=term.dtype), term.shape)
    return np.broadcast_to(term.dtype.type(term.dtype.kind in "fb"), term.shape)
