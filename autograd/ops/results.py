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
        return tuple([force(record.parts.get(name)) for name in record.dtype.names or ()])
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

    def force(self) -> Value:
        if any(isinstance(part, Recorder) for part in self.parts.values()):
            return self
        record = np.zeros(1, self.dtype)
        for name, part in self.parts.items():
            record[name][0] = part
        return record


def _field(record: Value, name: str) -> Value:
    return record[name][0]


field = define("field", _field, lambda g, out, record, name: Fields({name: g}, record.dtype))
whole_field = define("whole_field", _field, symbol="field")  # integers or booleans, which have no gradient


def several(name: str, forward: Callable[..., Sequence[Value]], *rules: Rule, **options: Value) -> Op:
    """Declare an operation whose `forward` returns a tuple. Call it as `unpack(op(...))`.

    Its rules get tuples for `g` and `out`, with None in `g` for each result that was not used.
    """

    def on_tuples(rule: Rule) -> Rule:
        return lambda g, out, *args, **params: rule(unpack(g), unpack(out), *args, **params)

    @functools.wraps(forward)
    def packed(*args: Value, **params: object) -> Value:
        return pack(forward(*args, **params))

    if "joint" in options:
        options["joint"] = on_tuples(options["joint"])
    return define(name, packed, *map(on_tuples, rules), **options)
