"""Scalar code with branches, as structured builders: `with f.when(x > 0): ...`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ....program.steps import DType
from .ir import BOOL, I64, TYPES, Kernel, Vec

WORD = 8  # bytes


class Word(Vec):
    """A 64-bit integer or a flag. As an address, it is indexed like an array of words."""

    def __init__(self, kernel: Kernel, name: int | str, dtype: DType = I64) -> None:
        super().__init__(kernel, str(name), dtype, 1)
        self.type = TYPES[dtype]

    def new(self, instruction: str, dtype: DType | None = None, lanes: int = 0) -> Word:
        return Word(self.kernel, self.kernel.let(instruction), self.dtype if dtype is None else dtype)

    def as_vector(self) -> Vec:
        return Vec(self.kernel, self.kernel.let(f"bitcast {self} to <1 x {self.type}>"), self.dtype, 1)

    def like(self, other: Vec | int) -> Vec:
        return other if isinstance(other, Vec) else Word(self.kernel, other, self.dtype)

    def pointer(self, i: Vec | int = 0) -> str:
        start = self.kernel.let(f"inttoptr {self} to ptr")
        return self.kernel.let(f"getelementptr i64, ptr {start}, {self.like(i)}")

    def at(self, i: Vec | int) -> Word:
        """The address of word `i`."""
        return self.new(f"ptrtoint ptr {self.pointer(i)} to i64")

    def __getitem__(self, i: Vec | int) -> Word:
        return self.new(f"load i64, ptr {self.pointer(i)}")

    def __setitem__(self, i: Vec | int, value: Vec | int) -> None:
        self.kernel.do(f"store {self.like(value)}, ptr {self.pointer(i)}")

    def atomic_load(self, i: Vec | int) -> Word:
        return self.new(f"load atomic i64, ptr {self.pointer(i)} seq_cst, align {WORD}")

    def atomic(self, operation: str, i: Vec | int, value: Vec | int) -> Word:
        """Change word `i` by "add" or "xchg", and return what it held."""
        return self.new(f"atomicrmw {operation} ptr {self.pointer(i)}, {self.like(value)} seq_cst")


class Branching(Kernel):
    """A kernel with branches, and loops whose length is found as it runs."""

    def word(self, value: Vec | int) -> Word:
        """A number, or the first lane of a vector."""
        if isinstance(value, Word):
            return value
        if isinstance(value, Vec):
            return Word(self, self.let(f"extractelement {value}, i32 0"), value.dtype)
        return Word(self, value)

    @contextmanager
    def when(self, flag: Vec) -> Iterator[None]:
        assert flag.dtype == BOOL
        then, end = self.label(), self.label()
        self.do(f"br {flag}, label %{then}, label %{end}\n{then}:")
        yield
        self.do(f"br label %{end}\n{end}:")

    @contextmanager
    def forever(self) -> Iterator[Callable[[Vec], None]]:
        """Repeat the block. It gets a function that leaves the loop if a flag is set."""
        top, end = self.label(), self.label()

        def break_if(flag: Vec) -> None:
            onward = self.label()
            self.do(f"br {flag}, label %{end}, label %{onward}\n{onward}:")

        self.do(f"br label %{top}\n{top}:")
        yield break_if
        self.do(f"br label %{top}\n{end}:")

    @contextmanager
    def each(self, count: Vec) -> Iterator[Word]:
        """As `loop`, for a count that may be 0."""
        with self.when(count > 0), self.loop(count.name) as i:
            yield Word(self, i)


class Function(Branching):
    """A function of words that returns a word."""

    def __init__(self, name: str, count: int) -> None:
        super().__init__()
        self.name, self.args = name, [Word(self, f"%a{i}") for i in range(count)]

    def definition(self) -> str:
        return f"define i64 @{self.name}{self.text(', '.join(map(str, self.args)))}"

    def stack_array(self, count: Vec) -> Word:
        return Word(self, self.let(f"ptrtoint ptr {self.let(f'alloca i64, {count}')} to i64"))

    def call(self, callee: str | Vec | int, *args: Vec | int, returns: str = "i64") -> Word:
        """Call a function of this module by name, or any other by address. Only an i64 result is of use."""
        like = self.word(0).like
        target = f"@{callee}" if isinstance(callee, str) else self.let(f"inttoptr {like(callee)} to ptr")
        line = f"call {returns} {target}({', '.join(str(like(arg)) for arg in args)})"
        if returns != "void":
            return Word(self, self.let(line))
        self.do(line)
        return self.word(0)

    def give(self, value: Vec | int) -> None:
        """Return `value`."""
        self.do(f"ret {self.word(0).like(value)}\n{self.label()}:")
