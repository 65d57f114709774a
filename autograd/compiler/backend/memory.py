"""Where values live: buffers, strided views of them, and the tasks that use them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...ops.indexing import getitem
from ...ops.linalg import matmul
from ...ops.results import field as field_of
from ...ops.results import whole_field
from ...ops.shape import reshape, transpose
from ...program.steps import DType, Shape, Step
from .kernels.ir import Kernel
from .operations import WINDOW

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
        return View(Buffer(math.prod(shape) * dtype.itemsize, base), dtype, shape, _c_strides(shape))

    @staticmethod
    def holding(array: Any) -> View:
        array = np.asarray(array)
        view = View.whole(array.shape, array.dtype)
        view.buffer.content = array
        return view

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def address(self) -> tuple[int, int]:
        """Its base, and how many bytes after that it starts."""
        assert self.buffer.base is not None
        return self.buffer.base, self.buffer.offset + self.offset * self.dtype.itemsize

    @property
    def mT(self) -> View:
        ndim = len(self.shape)
        return self.transposed((*range(ndim - 2), ndim - 1, ndim - 2))

    def _laid_out(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> View:
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + shift, self.per_tile)

    def is_ordered(self) -> bool:
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, _c_strides(self.shape)))

    def is_whole(self) -> bool:
        """Whether it shows all of its buffer, in C order."""
        return self.is_ordered() and self.size * self.dtype.itemsize == self.buffer.size and not self.per_tile

    def strides_over(self, shape: Shape) -> Shape:
        """The strides when broadcast to `shape`."""
        own = [stride if n > 1 else 0 for n, stride in zip(self.shape, self.strides)]
        return (0,) * (len(shape) - len(own)) + tuple(own)

    def broadcast(self, shape: Shape) -> View:
        return self._laid_out(shape, self.strides_over(shape))

    def transposed(self, axes: Sequence[int]) -> View:
        return self._laid_out([self.shape[i] for i in axes], [self.strides[i] for i in axes])

    def reshaped(self, shape: Shape) -> View:
        """Raises ValueError if that needs a copy."""
        if self.is_ordered():
            return self._laid_out(shape, _c_strides(shape))
        outline = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        return self._laid_out(shape, np.reshape(outline, shape, copy=False).strides)

    def indexed(self, index: Sequence[Any]) -> View:
        """By integers, slices, None and an ellipsis."""
        axes, shape, strides, shift = zip(self.shape, self.strides), [], [], 0
        for part in spelled_out(index, len(self.shape)):
            n, stride = (1, 0) if part is None else next(axes)
            if part is None or type(part) is slice:
                picked = range(n)[part or slice(None)]
                shape.append(len(picked))
                strides.append(picked.step * stride)
                shift += picked.start * stride if picked else 0
            else:
                shift += range(n)[part] * stride
        return self._laid_out(shape, strides, shift)

    def seen_by(self, step: Step) -> View:
        """The result of a step that is a view. Raises ValueError for a reshape that needs a copy."""
        if step.op is getitem:
            return self.indexed(step.params["index"])
        if step.op is field_of or step.op is whole_field:
            start = self.offset * self.dtype.itemsize + (self.dtype.fields or {})[step.params["name"]][1]
            return View(
                self.buffer, step.dtype, step.shape, _c_strides(step.shape), start // step.dtype.itemsize
            )
        if step.op is WINDOW:
            return self._laid_out(
                step.shape, [self.strides[axis] * by for axis, by, _ in step.params["axes"]]
            )
        if step.op is reshape:
            return self.reshaped(step.shape)
        return self.transposed(step.params["axes"]) if step.op is transpose else self.broadcast(step.shape)


def _c_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[i + 1 :]) for i in range(len(shape))])


def spelled_out(index: Sequence[Any], ndim: int) -> list[Any]:
    """`index` with a slice for each axis that it leaves out, or that its ellipsis stands for."""
    missing = [slice(None)] * (ndim - sum([part is not None and part is not ... for part in index]))
    for i, part in enumerate(index):
        if part is ...:
            return [*index[:i], *missing, *index[i + 1 :]]
    return [*index, *missing]


class Memory:
    """A program's table of base addresses, and the arrays that own the memory there."""

    def __init__(self, places: int) -> None:
        self.bases = np.zeros(places, np.int64)
        self._owners: dict[int, Array] = {}
        self.within: dict[
            int, int
        ] = {}  # for each pointer of a loop, the base of the memory that it moves in

    def bind(self, base: int, array: Array) -> None:
        self._owners[base], self.bases[base] = array, array.ctypes.data

    def array(self, view: View, arguments: Sequence[Array], tile: int = 0) -> Array:
        """What `view` shows during a call with these arrays."""
        size, base = view.dtype.itemsize, view.buffer.base
        assert base is not None
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        root = base
        while root in self.within:
            root = self.within[root]
        owner = self._owners[root] if root in self._owners else arguments[root - FIRST_ARGUMENT]
        start = view.buffer.offset + (view.offset + tile * view.per_tile) * size
        if root != base:
            start += self.bases.item(base) - self.bases.item(root)
        return np.ndarray(view.shape, view.dtype, owner, start, [stride * size for stride in view.strides])


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to write a kernel. Tasks whose recipes have equal keys share one, which is written once."""

    key: Hashable
    write: Callable[[], Kernel] = field(compare=False)


class Pointer(NamedTuple):
    """In each round of a loop, `buffer` is `(round & mask) * step` bytes after `start`."""

    buffer: Buffer
    start: View
    step: int
    mask: int


class Loop(NamedTuple):
    rounds: int
    pointers: list[Pointer]
    body: list[Task]


@dataclass(eq=False, slots=True)
class Task:
    """One call of a kernel, or of Python if it has none. A kernel's operands are `reads + writes`."""

    reads: list[View]
    writes: list[View]
    kernel: Recipe | None = None
    step: Step | None = None  # what Python carries out; for a kernel, what explains its failure
    operands: Sequence[View] = ()  # those of `step`
    move: bool = False  # a copy of a whole buffer, which is needless if the two can be one
    mended: bool = False  # whether Python mends the result when the kernel fails, and the program goes on
    in_place: bool = False  # whether it may write over an operand that it reads through an equal view
    work: int = 0  # roughly, in elements
    tiles: list[tuple[int, list[Task]]] = field(default_factory=list)  # (how many, the tasks for each)
    loop: Loop | None = None

    def with_inner(self) -> Iterator[Task]:
        yield self
        for _, body in self.tiles:
            yield from body
        for task in self.loop.body if self.loop else ():
            yield from task.with_inner()

    def may_raise(self) -> bool:
        return any(task.step and task.step.op is not matmul for task in self.with_inner())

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


def overwritable(tasks: Sequence[Task], updates: Sequence[tuple[View, View]], since: int = 0) -> list[bool]:
    """For each (new, old), whether the tasks from `since` on may write the new value over the old."""
    made: dict[Buffer, int] = {}
    last_read: dict[Buffer, int] = {}
    for time, task in enumerate(tasks if updates else ()):
        for view in task.writes:
            made.setdefault(view.buffer, time)
        last_read.update((view.buffer, time) for view in task.reads)
    times = [(made.get(new.buffer, -1), last_read.get(old.buffer, -1)) for new, old in updates]
    return [
        time >= since and (read < time or (read == time and tasks[time].may_replace(old, new)))
        for (new, old), (time, read) in zip(updates, times)
    ]


def layouts(views: Iterable[View]) -> Hashable:
    """All that a kernel knows of its operands."""
    return tuple([(view.dtype, view.shape, view.strides) for view in views])


def kernel_task(
    write: Callable[..., Kernel], reads: list[View], writes: list[View], *settings: Hashable, work: int = 0
) -> Task:
    """The task for the kernel `write(*settings, *reads, *writes)`."""
    recipe = Recipe((write, settings, layouts(reads + writes)), partial(write, *settings, *reads, *writes))
    return Task(reads, writes, recipe, work=work)


def place(tasks: Sequence[Task], kept: Sequence[View], base: int, end: int = 0) -> int:
    """Give offsets to the buffers that have none, using dead ones again. Returns where they end."""
    last: dict[Buffer, int] = {}
    for time, task in enumerate(tasks):
        last.update({view.buffer: time for view in (*task.reads, *task.writes, *task.operands)})
    last.update((view.buffer, len(tasks)) for view in kept)
    free: dict[int, list[int]] = defaultdict(list)
    dying: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for time, views in enumerate([*(task.reads + task.writes for task in tasks), kept]):
        if time < len(tasks) and tasks[time].move and views[1].buffer.base is None:
            old = views[0].buffer
            if old.base == base and (memory := (_padded(old), old.offset)) in dying[time]:
                dying[time].remove(memory)
                free[memory[0]].append(old.offset)  # the next to be taken
        for buffer in (view.buffer for view in views):
            if buffer.base is None:
                size = _padded(buffer)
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


def _padded(buffer: Buffer) -> int:
    return -(-buffer.size // ALIGNMENT) * ALIGNMENT


def aligned(shape: Shape, dtype: Any) -> Any:
    """An array of zeros that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
