"""Large graphs of scalar steps, as a table of vector instructions for a small interpreter.

Compiling each step would take minutes. Instead, steps that do the same to like operands, such as one
neuron's on every example, form a batch whose results lie side by side, and one instruction does them all.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ....ops.arithmetic import add, multiply
from ....program.rewrites import number
from ....program.steps import CONSTANT, Step
from ..memory import Recipe, Task, View
from ..operations import compute
from .ir import F64, I32, I64, Kernel, Variable, Vec, combine_lanes
from .machine import vector_bytes

MIN_TABLE_STEPS = 600  # fewer scalar steps than this are compiled one by one
INSTRUCTION_WORDS = (
    6  # in an instruction: its kind, its length, and where its result and up to three operands start
)
MIN_SUM_TERMS = 8  # like terms
MIN_SHARED_USES = (
    32  # uses, from which an input counts as shared by a batch rather than as one example's data
)

Strides = tuple[int, ...]  # for each operand: 1 if it moves along with the result, 0 if it is one number


def _runs(rows: Sequence[Sequence[int]]) -> Iterator[tuple[int, int, Strides]]:
    """Cut rows of addresses into (start, length, strides), where each column stands still or counts up."""
    if len(rows) == 1:
        yield 0, 1, ()
        return
    moves = np.diff(np.array(rows), axis=0)
    changes = np.flatnonzero((moves[1:] != moves[:-1]).any(axis=1)) + 1
    start = 0
    for end in [*changes.tolist(), len(moves)]:  # the moves from `start` up to `end` are equal
        if start < end:
            strides = tuple(moves[start].tolist())
            if set(strides) <= {0, 1}:
                yield start, end + 1 - start, strides
                start = end + 1
            else:
                yield from ((i, 1, ()) for i in range(start, end))
                start = end
    if start < len(rows):
        yield start, 1, ()


class _Table:
    """Lays out the steps in one array of float64, and lists the instructions that fill it."""

    def __init__(self, steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> None:
        self.lanes = vector_bytes() // 8
        self.uses = Counter(chain.from_iterable([step.args for step in steps]))
        self.uses.update(writes.keys())
        self.reads = {step: i for i, step in enumerate(reads)}
        self.address: dict[Step, int] = {}
        self.memory: list[float] = []
        self.loads: list[tuple[int, int]] = []  # (operand, address)
        self.columns: dict[tuple[Step, ...], int] = {}
        self.kinds: dict[Hashable, tuple[int, Step | None, Strides]] = {}
        self.code: list[int] = []
        self.sums: dict[Step, list[list[Step]]] = {}
        for batch in self._batches(steps):
            if batch[0] in self.sums:
                self._sum(batch[0])
            elif len(batch) > 1:
                self._map(batch)
            else:
                self._single(batch[0])
        self.memory += [0.0] * self.lanes

    def _batches(self, steps: Sequence[Step]) -> list[list[Step]]:
        """Steps of one likeness: the same operation, on operands of the same likenesses."""
        uses = self.uses
        likeness: dict[Step, int] = {}
        known: dict[Any, int] = {}
        for step in steps:
            key: list[Any] = [step.op, step.dtype.num]
            for arg in step.args:
                if (like := likeness.get(arg)) is None:
                    shared = arg in self.reads and (uses[arg] >= MIN_SHARED_USES or arg.value is not None)
                    like = likeness[arg] = known.setdefault(
                        arg if shared else (arg.dtype, arg.weak), len(known)
                    )
                key.append(like)
            likeness[step] = known.setdefault(tuple(key), len(known))

        # A gradient is a chain of additions, one per example. As one sum, it runs along a batch.
        absorbed: set[Step] = set()
        seen: set[Step] = set()
        for step in reversed(steps):
            if step.op is add and step.dtype == F64 and step not in seen:
                terms, inner = self._terms(step)
                seen.update(inner)
                groups = defaultdict(list)
                for term in terms if len(terms) >= MIN_SUM_TERMS else ():
                    groups[likeness[term]].append(term)
                if groups and len(terms) >= MIN_SUM_TERMS // 2 * len(groups):
                    self.sums[step] = list(groups.values())
                    absorbed.update(inner, filter(self._is_product, terms))

        # Likenesses were numbered as they were met, so each batch comes after those that it reads.
        batches = defaultdict(list)
        for step in steps:
            if step not in absorbed:
                batches[likeness[step], step.index if step in self.sums else -1].append(step)
        return [batches[key] for key in sorted(batches)]

    def _private(self, step: Step) -> bool:
        return self.uses[step] == 1 and step.dtype == F64 and step not in self.reads

    def _is_product(self, step: Step) -> bool:
        return step.op is multiply and self._private(step)

    def _terms(self, total: Step) -> tuple[list[Step], list[Step]]:
        terms, inner, pending = [], [], list(total.args)
        while pending:
            step = pending.pop()
            if step.op is add and self._private(step):
                inner.append(step)
                pending += step.args
            else:
                terms.append(step)
        return terms, inner

    def _given(self, column: tuple[Step, ...]) -> list[int]:
        """Addresses for constants and inputs, which are laid out as each batch wants them."""
        same = column.count(column[0]) == len(column)
        key = column[:1] if same else column
        if key not in self.columns:
            self.columns[key] = len(self.memory)
            for step in key:
                if step in self.reads:
                    self.loads.append((self.reads[step], len(self.memory)))
                self.memory.append(0.0 if step in self.reads else float(number(step)))
        start = self.columns[key]
        return [start] * len(column) if same else list(range(start, start + len(column)))

    def _arrange(
        self, items: list[Step], operands: list[tuple[Step, ...]]
    ) -> tuple[list[Step], list[Strides]]:
        """Like `items` in the order in which their operands lie, and those operands' addresses."""
        columns = list(zip(*operands))
        placed = {
            i: [*map(self.address.__getitem__, c)] for i, c in enumerate(columns) if c[0] in self.address
        }
        keys = list(zip(*placed.values())) or [(step.index,) for step in items]
        order = sorted(range(len(items)), key=keys.__getitem__)

        def in_order(column: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(map(column.__getitem__, order))

        rows = [
            in_order(placed[i]) if i in placed else self._given(in_order(c)) for i, c in enumerate(columns)
        ]
        return list(in_order(items)), list(zip(*rows))

    def _emit(self, step: Step | None, strides: Strides, length: int, out: int, row: Sequence[int]) -> None:
        what = step and (step.op, step.dtype, *[(arg.dtype, arg.weak) for arg in step.args])
        kind, _, _ = self.kinds.setdefault((what, strides), (len(self.kinds), step, strides))
        self.code += (kind, length, out, *row, 0, 0)[:INSTRUCTION_WORDS]

    def _single(self, step: Step) -> None:
        row = [self.address[arg] if arg in self.address else self._given((arg,))[0] for arg in step.args]
        out = self.address[step] = len(self.memory)
        self.memory.append(0.0)
        self._emit(step, (), 1, out, row)

    def _map(self, batch: list[Step]) -> None:
        batch, rows = self._arrange(batch, [step.args for step in batch])
        out = len(self.memory)
        self.address.update(zip(batch, range(out, out + len(batch))))
        # Vectors run past the end of a run: into the next one, which is done later, or into this padding.
        self.memory += [0.0] * (len(batch) + self.lanes - 1)
        for start, length, strides in _runs(rows):
            self._emit(batch[0], strides, length, out + start, rows[start])

    def _sum(self, total: Step) -> None:
        """Each instruction adds a dot product to the total. A plain term is a product with 1."""
        pairs = []
        for group in self.sums[total]:
            products = list(filter(self._is_product, group))
            if products:
                pairs.append(self._arrange(products, [term.args for term in products])[1])
            if plain := [term for term in group if not self._is_product(term)]:
                [one] = self._given((_ONE,))
                pairs.append([(*row, one) for row in self._arrange(plain, [(term,) for term in plain])[1]])
        [so_far] = self._given((_ZERO,))
        out = self.address[total] = len(self.memory)
        self.memory.append(0.0)
        for rows in pairs:
            for start, length, strides in _runs(rows):
                self._emit(None, strides or (0, 0), length, out, (*rows[start], so_far))
                so_far = out


def _constant(value: float) -> Step:
    step = Step(CONSTANT, (), {}, (), F64)
    step.value = value
    return step


_ZERO, _ONE = _constant(0.0), _constant(1.0)


def scalar_task(steps: Sequence[Step], reads: dict[Step, View], writes: dict[Step, View]) -> Task:
    table, kernel = _Table(steps, reads, writes), Kernel()
    views = [*reads.values(), *writes.values()]
    first = 3  # the operands start with the memory, the code and the transfers
    stores = [(i, table.address[step]) for i, step in enumerate(writes, len(reads))]
    memory, code, transfers = map(kernel.operand, range(first))
    listed: list[tuple[int, int]] = []

    def word(pointer: str, i: int) -> str:
        narrow = kernel.let(f"load i32, ptr {kernel.advance(pointer, I32, i)}")
        return kernel.let(f"zext i32 {narrow} to i64")

    def transfer(pairs: list[tuple[int, int]], inward: bool) -> None:
        for dtype in dict.fromkeys(views[i].dtype for i, _ in pairs):
            start = kernel.advance(transfers, I32, 2 * len(listed))
            some = [(first + i, address) for i, address in pairs if views[i].dtype == dtype]
            listed.extend(some)
            with kernel.loop(len(some)) as j:
                pair = kernel.advance(start, I32, j, 2)
                outside, inside = kernel.operand(word(pair, 0)), kernel.advance(memory, F64, word(pair, 1))
                if inward:
                    kernel.store(kernel.load(outside, dtype, [0]).to(F64), inside, [0])
                else:
                    kernel.store(kernel.load(inside, F64, [0]).to(dtype), outside, [0])

    transfer(table.loads, inward=True)
    with kernel.loop(len(table.code) // INSTRUCTION_WORDS) as i:
        instruction = kernel.advance(code, I32, i, INSTRUCTION_WORDS)
        kind, length, *starts = [word(instruction, j) for j in range(INSTRUCTION_WORDS)]
        pointers = [kernel.advance(memory, F64, start) for start in starts]
        done, cases = kernel.label(), [kernel.label() for _ in table.kinds]
        choices = " ".join(f"i64 {n}, label %{case}" for n, case in enumerate(cases))
        kernel.do(f"switch i64 {kind}, label %{done} [{choices}]")
        for case, (_, step, strides) in zip(cases, table.kinds.values()):
            kernel.do(f"{case}:")
            if step is None:
                _dot(kernel, table.lanes, strides, length, pointers)
            else:
                _along(kernel, step, table.lanes, strides, length, pointers)
            kernel.do(f"br label %{done}")
        kernel.do(f"{done}:")
    transfer(stores, inward=False)

    tables = [np.array(table.memory), np.array(table.code, I32), np.array(listed, I32)]
    operands = [*map(View.holding, tables), *reads.values()]
    return Task(operands, [*writes.values()], Recipe(kernel, lambda: kernel), in_place=True, work=len(steps))


def _operands(kernel: Kernel, pointers: list[str], strides: Strides, i: int | str, lanes: int) -> list[Vec]:
    return [
        kernel.load(kernel.advance(pointer, F64, i, stride * lanes), F64, [stride * j for j in range(lanes)])
        for pointer, stride in zip(pointers, strides)
    ]


def _vectors(kernel: Kernel, length: str, lanes: int) -> str:
    return kernel.let(f"udiv i64 {kernel.let(f'add i64 {length}, {lanes - 1}')}, {lanes}")


def _along(
    kernel: Kernel, step: Step, lanes: int, strides: Strides, length: str, pointers: list[str]
) -> None:
    lanes = lanes if strides else 1
    with kernel.loop(_vectors(kernel, length, lanes) if strides else 1) as i:
        operands = _operands(kernel, pointers[1:], strides or (0,) * len(step.args), i, lanes)
        kernel.store(
            compute(step, operands).to(F64), kernel.advance(pointers[0], F64, i, lanes), range(lanes)
        )


def _dot(kernel: Kernel, lanes: int, strides: Strides, length: str, pointers: list[str]) -> None:
    total = Variable(kernel.constant(0, F64, lanes))
    places = kernel.lane_numbers(lanes)
    with kernel.loop(_vectors(kernel, length, lanes)) as i:
        left = kernel.let(f"sub i64 {length}, {kernel.let(f'mul i64 {i}, {lanes}')}")
        limit = places.new(f"bitcast i64 {left} to <1 x i64>", I64, 1).pick([0] * lanes)
        x, y = _operands(kernel, pointers[1:], strides, i, lanes)
        total.set((places < limit).choose(x.times_plus(y, total.get()), total.get()))
    value, _ = combine_lanes(total.get(), [0] * lanes, Vec.__add__)
    kernel.store(value + kernel.load(pointers[3], F64, [0]), pointers[0], [0])
