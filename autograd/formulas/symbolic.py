"""The operand on which the engine's rules write formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ..inspection import dense, shares_of
from ..ops import Op, Operand, Params, Value
from ..ops.reductions import unbroadcast
from ..ops.results import Fields
from ..transforms.primitive import Primitive, RuleShapeError
from . import operations as ops
from .arrays import constant
from .terms import (
    Number,
    Results,
    Symbol,
    Term,
    arithmetic,
    field_of,
    make,
    number,
    parts,
    replaced,
    spread,
)

Edit = Callable[[Term], Term | None]


class Symbolic(Operand):
    """An array of which only the formula and the shape are known."""

    __slots__ = ("term",)
    _rank = 3

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def shape(self) -> tuple[int, ...]:
        return self.term.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.term.dtype

    def _apply(self, op: Op, args: Sequence[Value], params: Params) -> Symbolic:
        if not is_built_in(op):  # running it on made-up numbers, to learn its shape, could do anything
            return Symbolic(term_of(op.function(*args, **params)))  # type: ignore[attr-defined]
        if op is ops.field or op is ops.whole_field:
            return Symbolic(field_of(self.term, params["name"]))
        return Symbolic(make(op, [term_of(arg) for arg in args], params))

    def copy(self, order: str = "C") -> Symbolic:
        return self

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a formula has no values")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _refuse


class UnseenRule(Op):
    """A rule of a user's primitive that needs real arrays, so that a formula can only name it."""

    def __init__(self, primitive: Op, i: int) -> None:
        super().__init__(f"{primitive.name}.rules[{i}]", primitive.rules[i])
        self.primitive, self.i = primitive, i


def is_built_in(op: Op) -> bool:
    return not isinstance(op, Primitive | UnseenRule)


def operand(term: Term) -> Value:
    """What a rule gets for `term`: a number as it is, as in the engine's own backward pass."""
    return term.value if isinstance(term, Number) else Symbolic(term)


def term_of(value: Value) -> Term:
    value = dense(value)
    if isinstance(value, int | float):
        return number(value)
    return value.term if isinstance(value, Symbolic) else constant(value)


def traced(function: Callable[..., Value], args: Sequence[Term], params: Params) -> Term:
    return term_of(function(*map(operand, args), **params))


def repeatable(write: Callable[[], Term]) -> Term:
    """The formula that a user's code writes, unless it is another each time, as with random numbers."""
    if (term := write()) is not write():
        raise TypeError("no one formula describes it")
    return term


def _share(op: Op, i: int, g: Value, saved: Sequence[Value], params: Params) -> Term:
    return term_of(shares_of(op, [i], g, saved, params)[0][1])


def shares(
    op: Op, wanted: Sequence[int], g: Term | Fields, saved: Sequence[Term], params: Params
) -> list[Term]:
    """What the rules of `op` give the wanted inputs, still broadcast; `saved` is (result, *inputs)."""
    takes_numbers = op.kind == "elementwise" or not is_built_in(op)
    values = [operand(term) if takes_numbers else Symbolic(term) for term in saved]
    upstream = g if isinstance(g, Fields) else Symbolic(g)
    if is_built_in(op):
        return [term_of(share) for _, share in shares_of(op, wanted, upstream, values, params)]
    found = []
    for i in wanted:
        try:
            found.append(repeatable(partial(_share, op, i, upstream, values, params)))
        except RuleShapeError:
            raise
        except Exception as error:  # users' code may fail on a formula in any way
            if isinstance(error, RuntimeError) and str(error).startswith(f"{op.name} has no "):
                raise  # there is no such rule, as backward() would say too
            # Its result may be as broadcast as the output is, which only running it would tell.
            result = make(UnseenRule(op, i), (*_packed(g, saved[0]), *saved[1:]), params, saved[i + 1])
            if saved[i + 1].shape != saved[0].shape and not isinstance(g, Fields):
                result = make(ops.sum_like, (result, saved[i + 1]), {}, result)
            found.append(result)
    return found


def _packed(g: Term | Fields, out: Term) -> list[Term]:
    """`g` and `out`, as the rule of a primitive takes them."""
    if not isinstance(g, Fields):
        return [g, out]
    outs = {name: field_of(out, name) for name in out.dtype.names or ()}
    gs = [
        term_of(g.parts[name]) if name in g.parts else spread(number(0.0), x.shape)
        for name, x in outs.items()
    ]
    return [make(ops.pack, side, {}, out) for side in (gs, list(outs.values()))]


def on_blanks(write: Callable[[list[Term]], Term], args: Sequence[Term], edit: Edit) -> Term:
    """The formula that `write` makes of `args`, with an `edit` of each part but those of the `args`."""

    def edited(term: Term) -> Term:
        term = term.with_args(map(edited, term.args))
        return edit(term) or term

    blanks: list[Term] = [x if isinstance(x, Number | Results) else Symbol("", x) for x in args]
    return replaced(edited(write(blanks)), dict(zip(blanks, args)))


def unguarded(term: Term) -> Term | None:
    """`term` without what only serves at singular points, as in `x + (x == 0)`."""
    for x, guard in (term.args, term.args[::-1]) if term.is_a(ops.add, ops.multiply) else ():
        if _is_rare(guard) if term.is_a(ops.add) else guard.is_a(ops.not_equal):
            return spread(x, term.shape)
    return plain_twin(term)


def _is_rare(term: Term) -> bool:
    """Whether it is 0 but where two values are equal, such as `x == 0` or half of that."""
    if term.is_a(ops.multiply, ops.astype):
        return any(map(_is_rare, term.args))
    return term.is_a(ops.equal, ops.bitwise_and) or (isinstance(term, Number) and term.dtype == bool)


def plain_twin(term: Term) -> Term | None:
    """What an operation that takes care at singular points is everywhere else."""
    if term.is_a(ops.outwards):
        return arithmetic(ops.divide, arithmetic(ops.multiply, *term.args[:2]), term.args[2])
    twin = {ops.gap: ops.subtract, ops.xdivy: ops.divide, ops.masked_softmax: ops.softmax}.get(term.op)
    return make(twin, term.args, term.params, term) if twin else None


def edited_share(op: Op, i: int, g: Term, saved: Sequence[Term], params: Params, edit: Edit) -> Term:
    """One of `shares`, with an `edit` of the rule's own words."""
    return on_blanks(lambda args: shares(op, [i], args[0], args[1:], params)[0], [g, *saved], edit)


def rules_use_result(step: Term) -> bool:
    """Whether the gradient of its first input is written with its result, as that of a softmax is."""
    if not is_built_in(step.op) or step.args[0].dtype.kind != "f":
        return False
    g, out = Symbol("", step), Symbol("", step)
    return out in parts(*shares(step.op, [0], g, [out, *step.args], step.params))


def fitted(share: Term, like: Term) -> Term:
    """`share` in the shape of the input that it belongs to."""
    return term_of(unbroadcast(Symbolic(share), like.shape))
