"""Writing LLVM's text. Every value is a vector, which LLVM maps to whatever the processor has."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ....program.steps import DType

BOOL, I32, I64, F32, F64 = map(np.dtype, (bool, np.int32, np.int64, np.float32, np.float64))
TYPES = {BOOL: "i1", I32: "i32", I64: "i64", F32: "float", F64: "double"}
_SUFFIX = {**TYPES, F32: "f32", F64: "f64"}


def _stored(dtype: DType) -> str:
    return "i8" if dtype == BOOL else TYPES[dtype]


def _arithmetic(real: str, integer: str, flip: bool = False) -> Callable[[Vec, Any], Vec]:
    def method(self: Vec, other: Any) -> Vec:
        a, b = (self.like(other), self) if flip else (self, self.like(other))
        return self.new(f"{real if self.real else integer} {a}, {b.name}")

    return method


def _comparison(real: str, integer: str) -> Callable[[Vec, Any], Vec]:
    def method(self: Vec, other: Any) -> Vec:
        test = f"fcmp {real}" if self.real else f"icmp {integer}"
        return self.new(f"{test} {self}, {self.like(other).name}", BOOL)

    return method


class Vec:
    """A vector in a kernel. Its operators write instructions."""

    def __init__(self, kernel: Kernel, name: str, dtype: DType, lanes: int) -> None:
        self.kernel, self.name, self.dtype, self.lanes = kernel, name, dtype, lanes
        self.type = f"<{lanes} x {TYPES[dtype]}>"
        self.real = dtype.kind == "f"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def new(self, instruction: str, dtype: DType | None = None, lanes: int = 0) -> Vec:
        dtype = self.dtype if dtype is None else dtype
        return Vec(self.kernel, self.kernel.let(instruction), dtype, lanes or self.lanes)

    def like(self, other: Any) -> Vec:
        return other if isinstance(other, Vec) else self.kernel.constant(other, self.dtype, self.lanes)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", flip=True)
    __truediv__ = _arithmetic("fdiv", "sdiv")
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, differs = _comparison("oeq", "eq"), _comparison("une", "ne")

    def __neg__(self) -> Vec:
        return self.new(f"fneg {self}") if self.real else 0 - self

    def __invert__(self) -> Vec:
        return self ^ -1

    def choose(self, x: Any, y: Any) -> Vec:
        model = x if isinstance(x, Vec) else y
        return model.new(f"select {self}, {model.like(x)}, {model.like(y)}")

    def call(self, intrinsic: str, *others: Any) -> Vec:
        args = [self, *map(self.like, others)]
        name = f"@llvm.{intrinsic}.v{self.lanes}{_SUFFIX[self.dtype]}"
        self.kernel.declarations.add(f"declare {self.type} {name}({', '.join(a.type for a in args)})")
        return self.new(f"call {self.type} {name}({', '.join(map(str, args))})")

    def times_plus(self, factor: Any, term: Any) -> Vec:
        return self.call("fmuladd", factor, term)

    def bits_as(self, dtype: DType) -> Vec:
        return self.new(f"bitcast {self} to <{self.lanes} x {TYPES[dtype]}>", dtype)

    def to(self, dtype: DType) -> Vec:
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.differs(0)
        wider = dtype.itemsize > self.dtype.itemsize
        if dtype.kind == "f":
            how = (
                ("fpext" if wider else "fptrunc")
                if self.real
                else "uitofp"
                if self.dtype == BOOL
                else "sitofp"
            )
        else:
            how = "zext" if self.dtype == BOOL else "sext" if wider else "trunc"
        return self.new(f"{how} {self} to <{self.lanes} x {TYPES[dtype]}>", dtype)

    def pick(self, lanes: Sequence[int], beyond: Vec | None = None) -> Vec:
        """Lanes past the last are those of `beyond`, or zeros."""
        if list(lanes) == list(range(self.lanes)):
            return self
        order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.new(f"shufflevector {self}, {beyond or self.like(0)}, {order}", None, len(lanes))

    def padded(self, lanes: int) -> Vec:
        """With zeros after it."""
        return self.pick([min(lane, self.lanes) for lane in range(lanes)])


class Variable:
    """A vector that changes in a loop."""

    def __init__(self, first: Vec) -> None:
        self.first = first
        self.place = first.kernel.reserve(first.type)
        self.set(first)

    def get(self) -> Vec:
        return self.first.new(f"load {self.first.type}, ptr {self.place}")

    def set(self, value: Vec) -> None:
        value.kernel.do(f"store {value}, ptr {self.place}")


class Kernel:
    """A function of an array of pointers. It returns 0, or 1 if a check has failed."""

    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = itertools.count()

    def text(self, parameters: str = "ptr noalias %operands") -> str:
        return "\n".join([f"({parameters}) nounwind {{", *self._entry, *self._lines, "ret i64 0\n}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._count)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def label(self) -> str:
        return f"b{next(self._count)}"

    def reserve(self, type: str) -> str:
        name = f"%v{next(self._count)}"
        self._entry.append(f"{name} = alloca {type}")
        return name

    def operand(self, i: int | str) -> str:
        return self.let(f"load ptr, ptr {self.let(f'getelementptr ptr, ptr %operands, i64 {i}')}")

    def constant(self, number: Any, dtype: DType, lanes: int) -> Vec:
        if dtype.kind == "i" and number in (-math.inf, math.inf):  # what a maximum or a minimum starts from
            number = np.iinfo(dtype).max if number > 0 else np.iinfo(dtype).min
        with np.errstate(over="ignore"):
            value = np.asarray(number).astype(dtype).item()
        literal = "0x" + struct.pack(">d", value).hex() if dtype.kind == "f" else int(value)
        return Vec(self, f"splat ({TYPES[dtype]} {literal})", dtype, lanes)

    def lane_numbers(self, lanes: int) -> Vec:
        return Vec(self, f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>", I64, lanes)

    def advance(self, pointer: str, dtype: DType, index: int | str, stride: int = 1) -> str:
        """`pointer` moved on by `index * stride` elements."""
        if not (index and stride):
            return pointer
        offset = index * stride if isinstance(index, int) else self.let(f"mul nsw i64 {index}, {stride}")
        return self.let(f"getelementptr {_stored(dtype)}, ptr {pointer}, i64 {offset}")

    @contextmanager
    def loop(self, count: int | str) -> Iterator[int | str]:
        """Repeat the block `count` times, which is at least once. It gets the index."""
        if count == 1:
            yield 0
            return
        counter, top, end = self.reserve("i64"), self.label(), self.label()
        self.do(f"store i64 0, ptr {counter}\nbr label %{top}\n{top}:")
        index = self.let(f"load i64, ptr {counter}")
        yield index
        following = self.let(f"add nuw nsw i64 {index}, 1")
        again = self.let(f"icmp ult i64 {following}, {count}")
        self.do(f"store i64 {following}, ptr {counter}\nbr i1 {again}, label %{top}, label %{end}\n{end}:")

    @contextmanager
    def if_any(self, flags: Vec) -> Iterator[None]:
        then, end = self.label(), self.label()
        bits = self.let(f"bitcast {flags} to i{flags.lanes}")
        self.do(
            f"br i1 {self.let(f'icmp ne i{flags.lanes} {bits}, 0')}, label %{then}, label %{end}\n{then}:"
        )
        yield
        self.do(f"br label %{end}\n{end}:")

    def fail_unless(self, ok: Vec) -> None:
        good, bad = self.label(), self.label()
        flag = self.let(f"extractelement {ok}, i32 0")
        self.do(f"br i1 {flag}, label %{good}, label %{bad}\n{bad}:\nret i64 1\n{good}:")

    def load(self, pointer: str, dtype: DType, offsets: Sequence[int]) -> Vec:
        """The elements at these offsets from `pointer`."""
        low, element = min(offsets), _stored(dtype)
        span, distinct = max(offsets) - low + 1, list(dict.fromkeys(offsets))
        if span <= 4 * len(distinct):  # close together: read them all, and pick
            order = [offset - low for offset in offsets]
            name = self.let(f"load <{span} x {element}>, ptr {self.advance(pointer, dtype, low)}, align 1")
        else:
            span, order, name = len(distinct), [distinct.index(offset) for offset in offsets], "poison"
            for lane, offset in enumerate(distinct):
                one = self.let(f"load {element}, ptr {self.advance(pointer, dtype, offset)}, align 1")
                name = self.let(f"insertelement <{span} x {element}> {name}, {element} {one}, i32 {lane}")
        if dtype == BOOL:
            name = self.let(f"icmp ne <{span} x i8> {name}, zeroinitializer")
        return Vec(self, name, dtype, span).pick(order)

    def store(self, value: Vec, pointer: str, offsets: Sequence[int]) -> None:
        element, lanes = _stored(value.dtype), value.lanes
        type = f"<{lanes} x {element}>"
        name = self.let(f"zext {value} to {type}") if value.dtype == BOOL else value.name
        if list(offsets) == list(range(offsets[0], offsets[0] + lanes)):
            self.do(f"store {type} {name}, ptr {self.advance(pointer, value.dtype, offsets[0])}, align 1")
            return
        for lane, offset in enumerate(offsets):
            one = self.let(f"extractelement {type} {name}, i32 {lane}")
            self.do(f"store {element} {one}, ptr {self.advance(pointer, value.dtype, offset)}, align 1")


def blocks(count: int, size: int) -> list[tuple[int, int, int]]:
    """`count` items as (start, repeats, length): the whole blocks of `size`, and then the rest."""
    whole, rest = divmod(count, size)
    return [part for part in ((0, whole, size), (whole * size, 1, rest)) if part[1] and part[2]]


def combine_lanes(
    value: Vec, offsets: Sequence[int], combine: Callable[[Vec, Vec], Vec]
) -> tuple[Vec, list[int]]:
    """Combine the lanes that are bound for the same offset. Each offset has equally many."""
    places = list(dict.fromkeys(offsets))
    groups = [[lane for lane, offset in enumerate(offsets) if offset == place] for place in places]
    rows, rest = [list(row) for row in zip(*groups)], []
    while len(rows) > 1:
        half = len(rows) // 2
        if len(rows) % 2:
            rest.append(value.pick(rows[-1]))
        value = combine(value.pick(sum(rows[:half], [])), value.pick(sum(rows[half : 2 * half], [])))
        rows = [list(range(i * len(places), (i + 1) * len(places))) for i in range(half)]
    for extra in rest:
        value = combine(value, extra)
    return value, places
