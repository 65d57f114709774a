"""Where values live: buffers, strided views of them, and the tasks that use them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...ops.indexing import getitem
from ...ops.shape import reshape, transpose
from ...program.steps import DType, Shape, Step
from .ir import Kernel

ALIGNMENT = 64
ARENA, SCRATCH, FIRST_ARGUMENT = range(3)  # in the table of base addresses; each thread has its own scratch

Array = np.ndarray[Any, np.dtype[Any]]


class Buffer:
    """`size` bytes at `offset` from the address at place `base` of the table. None: not yet placed."""

    def __init__(self, size: int, base: int | None = None) -> None:
        self.size, self.base, self.offset = size, base, 0
        self.content: Any = None  # what it holds from the start, if it is a constant


@dataclass(frozen=True, slots=True)
class View:
    """Strides and offsets count elements. In a tiled task, the view moves on by `per_tile` for each tile."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    per_tile: int = 0

    @staticmethod
    def whole(shape: Shape, dtype: DType, base: int | None = None) -> View:
        strides = tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))
        return View(Buffer(math.prod(shape) * dtype.itemsize, base), dtype, shape, strides)

    @staticmethod
    def holding(array: Any) -> View:
        array = np.asarray(array)
        view = View.whole(array.shape, array.dtype)
        view.buffer.content = array
        return view

    @property
    def T(self) -> View:
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def strides_over(self, shape: Shape) -> Shape:
        """The strides when broadcast to `shape`."""
        own = [stride if n > 1 else 0 for n, stride in zip(self.shape, self.strides)]
        return (0,) * (len(shape) - len(own)) + tuple(own)

    def rearranged(self, move: Callable[[Any], Any]) -> View:
        """The view that NumPy's `move` would give. It works on strides alone, so no memory is needed."""
        before = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        after = move(before)
        shift = after.ctypes.data - before.ctypes.data if after.size else 0
        return replace(self, shape=after.shape, strides=after.strides, offset=self.offset + shift)

    def indexed(self, index: Sequence[Any]) -> View:
        key = (*index, ...) if not any(part is ... for part in index) else tuple(index)
        return self.rearranged(lambda array: array[key])

    def seen_by(self, step: Step) -> View:
        """The result of a step that is a view. Raises ValueError for a reshape that needs a copy."""
        if step.op is getitem:
            return self.indexed(step.params["index"])
        if step.op is reshape:
            return self.rearranged(lambda array: np.reshape(array, step.shape, copy=False))
        if step.op is transpose:
            return self.rearranged(lambda array: array.transpose(step.params["axes"]))
        return replace(self, shape=step.shape, strides=self.strides_over(step.shape))


class Memory:
    """A program's table of base addresses, and the arrays that own the memory there."""

    def __init__(self, places: int) -> None:
        self.bases = np.zeros(places, np.int64)
        self._owners: dict[int, Array] = {}

    def bind(self, base: int, array: Array) -> None:
        self._owners[base], self.bases[base] = array, array.ctypes.data

    def array(self, view: View, arguments: Sequence[Array]) -> Array:
        """What `view` shows during a call with these arrays."""
        size, base = view.dtype.itemsize, view.buffer.base
        assert base is not None
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        owner = self._owners[base] if base in self._owners else arguments[base - FIRST_ARGUMENT]
        start = view.buffer.offset + view.offset * size
        return np.ndarray(view.shape, view.dtype, owner, start, [stride * size for stride in view.strides])


@dataclass(eq=False)
class Task:
    """One call of a kernel, or of Python if it has none. A kernel's operands are `reads + writes`."""

    reads: list[View]
    writes: list[View]
    kernel: Kernel | None = None
    step: Step | None = None  # what Python carries out; for a kernel, what explains its failure
    in_place: bool = False  # whether it may write over an operand that it reads through an equal view
    work: int = 0  # roughly, in elements
    tiles: list[tuple[int, list[Task]]] = field(default_factory=list)  # (how many, the tasks for each)

    def with_inner(self) -> Iterator[Task]:
        yield self
        for _, body in self.tiles:
            yield from body

    def may_replace(self, old: View, new: View) -> bool:
        """Whether `new`, which this task writes, may have the memory of `old`, which it reads."""
        if not (old.shape or self.tiles):
            return self.in_place
        for body in [body for _, body in self.tiles] or [[self]]:
            writes = [
                (i, view) for i, task in enumerate(body) for view in task.writes if view.buffer is new.buffer
            ]
            time, written = writes[0]
            for i, task in enumerate(body):
                reads = [replace(view, buffer=new.buffer) for view in task.reads if view.buffer is old.buffer]
                if reads and (set(reads) != {written} or i > time or (i == time and not task.in_place)):
                    return False
        return True


def place(tasks: Sequence[Task], kept: Sequence[View], base: int) -> int:
    """Give offsets to the buffers that have none, using dead ones again. Returns the bytes needed."""
    last: dict[Buffer, int] = {}
    for time, task in enumerate(tasks):
        last.update((view.buffer, time) for view in task.reads + task.writes)
    last.update((view.buffer, len(tasks)) for view in kept)
    free: dict[int, list[int]] = defaultdict(list)
    dying: dict[int, list[tuple[int, int]]] = defaultdict(list)
    end = 0
    for time, views in enumerate([*(task.reads + task.writes for task in tasks), kept]):
        for buffer in (view.buffer for view in views):
            if buffer.base is None:
                size = -(-buffer.size // ALIGNMENT) * ALIGNMENT
                if free[size] and buffer.content is None and time < len(tasks):
                    buffer.offset = free[size].pop()
                else:
                    buffer.offset, end = end, end + size
                buffer.base = base
                if buffer.content is None:
                    dying[last[buffer]].append((size, buffer.offset))
        for size, offset in dying.pop(time, ()):
            free[size].append(offset)
    return end


def aligned(shape: Shape, dtype: Any) -> Any:
    """An array of zeros that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
