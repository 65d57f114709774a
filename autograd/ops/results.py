"""Operations with several results.

Such an operation still has one value: a record, which is an array of one entry with a field per result. Its
dtype so holds the shape and dtype of each, and the step is a node like any other. `field` reads one result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ..lazy import Share, force, plus
from .base import Op, Recorder, Rule, Value, define
from .indexing import Scattered


def pack(results: Sequence[Value]) -> Value:
    results = [np.asarray(x) for x in results]
    record = np.zeros(1, np.dtype([(f"f{i}", x.dtype, x.shape) for i, x in enumerate(results)], align=True))
    for i, x in enumerate(results):
        record[f"f{i}"][0] = x
    return record


def is_record(x: Value) -> bool:
    return getattr(x, "dtype", None) is not None and x.dtype.names is not None


def unpack(record: Value) -> tuple[Value, ...]:
    """Each result. Of a gradient, None for one that was not used."""
    if isinstance(record, Fields):
        return tuple([force(part) for part in record.in_order()])
    kinds = {name: record.dtype[name].base.kind for name in record.dtype.names}
    return tuple([(field if kind == "f" else whole_field)(record, name=name) for name, kind in kinds.items()])


class Fields(Share):
    """The gradient of a record: those of the results that were used."""

    __slots__ = ("dtype", "parts")
    precedence = 1
    shape = (1,)

    def __init__(self, parts: dict[str, Value], dtype: np.dtype[np.void]) -> None:
        self.parts, self.dtype = parts, dtype

    def __add__(self, other: Fields) -> Fields:
        parts = dict(self.parts)
        for name, part in other.parts.items():
            parts[name] = plus(parts[name], part) if name in parts else part
        return Fields(parts, self.dtype)

    def in_order(self) -> list[Value]:
        return [self.parts.get(name) for name in self.dtype.names or ()]

    def force(self) -> Value:
        parts = {name: force(part) for name, part in self.parts.items()}
        if any(isinstance(part, Recorder) for part in parts.values()):
            return self
        record = np.zeros(1, self.dtype)
        for name, part in parts.items():
            record[name][0] = part
        return record


class Cotangents(tuple[Value, ...]):
    """The gradient of each result, or None for one that was not used."""

    _reach: list[Value]

    def __new__(cls, parts: Sequence[Value], results: Sequence[Value]) -> Cotangents:
        reach = [
            part.reach() if isinstance(part, Scattered) else np.broadcast_to(part is not None, x.shape)
            for part, x in zip(parts, results)
        ]
        self = super().__new__(cls, map(force, parts))
        self._reach = reach
        return self

    def used(self, i: int) -> Value:
        """True for each entry of result `i` that may have been used, even if its gradient happens to be 0."""
        return self._reach[i]


def _field(record: Value, name: str) -> Value:
    return record[name][0]


field = define("field", _field, lambda g, out, record, name: Fields({name: g}, record.dtype))
whole_field = define("whole_field", _field, symbol="field")  # integers or booleans, which have no gradient


def several(name: str, forward: Callable[..., Sequence[Value]], *rules: Rule, **options: Value) -> Op:
    """Declare an operation whose `forward` returns a tuple. Call it as `unpack(op(...))`.

    Its rules get tuples for `g` and `out`, with None in `g` for each result that was not used.
    """

    def on_tuples(rule: Rule) -> Rule:
        def call(g: Value, out: Value, *args: Value, **params: object) -> Value:
            results = unpack(out)
            parts = g.in_order() if isinstance(g, Fields) else unpack(g)
            return rule(Cotangents(parts, results), results, *args, **params)

        return call

    @functools.wraps(forward)
    def packed(*args: Value, **params: object) -> Value:
        return pack(forward(*args, **params))

    if "joint" in options:
        options["joint"] = on_tuples(options["joint"])
    return define(name, packed, *map(on_tuples, rules), **options)
