"""What an operation is, and how a call finds the operand that will carry it out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

Value = Any  # a number, a NumPy array or an Operand: rules are written for all three at once
Rule = Callable[..., Value]
Params = dict[str, Any]
Kind = Literal["elementwise", "move", "sum", "other"]
F = TypeVar("F", bound=Callable[..., Any])

OPS: dict[str, Op] = {}  # the built-in operations, by name
NUMPY: dict[Callable[..., Any], Callable[..., Any]] = {}  # NumPy's function -> ours
SHARING: set[Callable[..., Any]] = set()  # those of NumPy's functions that may return a view
LIKE: dict[Callable[..., Any], Callable[..., Any]] = {}  # those that take like= -> ours, which takes it first
NO_PARAMS: Params = {}

# What an operation's rules need the values of, among (result, *inputs). Of the rest they get shape and dtype.
EVERYTHING, NOTHING, RESULT, INPUTS = slice(None), slice(0), slice(1), slice(1, None)
FIRST, SECOND = slice(1, 2), slice(2, 3)  # of the inputs


class Unsupported(TypeError):
    """One of our NumPy functions was given a setting that it does not cover, which the message names."""


class Recorder:
    """A value that carries out operations in its own way: a Tensor, or a stand-in for an array."""

    __slots__ = ()
    _rank: ClassVar[int] = 0  # among mixed operands, the highest rank takes the call

    def _apply(self, op: Op, args: Sequence[Value], params: Params) -> Any:
        raise NotImplementedError

    def _unshared(self, args: Sequence[object]) -> Any:
        """This result of a function of `args`, made so that a write to it does not reach them."""
        return self

    def _ordered_as(self, other: Value) -> Any:
        """This new array, in the order in memory of `other`, which decides what a reshape shares."""
        return self

    def _is_contiguous(self) -> bool:
        return True


def recorder_among(args: Sequence[Value]) -> Recorder | None:
    best = None
    for arg in args:
        if isinstance(arg, Recorder) and (best is None or arg._rank > best._rank):
            best = arg
    return best


class Op:
    """An operation: its NumPy forward, a derivative rule per input, and how it is written.

    Inputs are positional and settings, such as an axis, are keywords. A rule is called as
    `rule(g, out, *inputs, **settings)`, where `g` is the gradient of `out`, and may leave its result
    broadcast. An operation with any number of inputs has instead one `joint` rule that returns a list.
    One with no rule at all, such as a comparison, has a result that needs no gradient.

    `kind` is "move" if entries are only copied about, and "sum" if they are also added up.
    `composite` says that `forward` is itself written in operations, so that a reader may look inside it.
    `spelling` is the library function that takes the same arguments, such as "np.linalg.inv".
    `saves` is what its rules, or each, need of large values. For several results, see results.py.
    `core_ndims` says that it takes broadcast stacks, and works on so many last axes of each input.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Value],
        *rules: Rule,
        joint: Rule | None = None,
        symbol: str | None = None,
        kind: Kind = "other",
        composite: bool = False,
        spelling: str | None = None,
        saves: slice | tuple[slice, ...] = EVERYTHING,
        core_ndims: tuple[int, ...] | None = None,
    ) -> None:
        self.name = name
        self.forward = forward
        self.rules: Sequence[Rule] = rules
        self.joint = joint
        self.symbol = symbol or name
        self.kind = kind
        self.composite = composite
        self.spelling = spelling
        self.saves = saves
        self.core_ndims = core_ndims
        self.differentiable = bool(rules or joint)

    def record(self, *args: Value, **params: Any) -> Any:
        """Carry it out, on whichever of `args` keeps a record. A call does the same."""
        best = None
        for arg in args:  # as `recorder_among` does, without the call
            if isinstance(arg, Recorder) and (best is None or arg._rank > best._rank):
                best = arg
        return self.forward(*args, **params) if best is None else best._apply(self, args, params)

    __call__ = record

    def __repr__(self) -> str:
        return f"<operation {self.name}>"


def define(name: str, forward: Callable[..., Value], *rules: Rule, numpy: Any = None, **options: Any) -> Op:
    """Declare a built-in operation; `numpy` is the NumPy function, if any, that it stands for as it is."""
    if numpy is not None:
        module = "np" if hasattr(np, numpy.__name__) else "np.linalg"
        options.setdefault("spelling", f"{module}.{numpy.__name__}")
    op = OPS[name] = Op(name, forward, *rules, **options)
    if numpy is not None:
        NUMPY[numpy] = op
    return op


def elementwise(ufunc: Any, *rules: Rule, forward: Any = None, **options: Any) -> Op:
    """Declare one of NumPy's ufuncs. An operator as `forward` is ten times as fast on scalars."""
    return define(ufunc.__name__, forward or ufunc, *rules, numpy=ufunc, kind="elementwise", **options)


def zero(g: Value, *_: Value, **__: Any) -> Value:
    """The rule of a function that is constant between its steps."""
    return np.zeros(g.shape, g.dtype)[()]


def implements(*functions: Callable[..., Any], view: bool = False) -> Callable[[F], F]:
    """Send calls of these NumPy functions to the decorated one, which composes them from operations.

    With `view`, NumPy's may return a view. Otherwise the result is made a copy, however it was composed.
    """

    def register(ours: F) -> F:
        NUMPY.update(dict.fromkeys(functions, ours))
        SHARING.update(functions if view else ())
        return ours

    return register
