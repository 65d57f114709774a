"""LU factors, and solving with them. Both work on blocks in registers, so they suit any size in the cache.

The factors of an n by n matrix take the first n rows and columns of a wider matrix. Two more columns hold
the row that each came from, and each pivot, negated if it took an exchange of rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ....program.steps import Shape
from ..memory import View
from .axes import Cursor, batch_axes
from .control import Branching, Word
from .ir import BOOL, F64, I64, Variable, Vec, blocks
from .machine import accumulators, vector_bytes

LOST_PIVOT = 1e-10  # as a share of the terms that cancelled in it

Position = Vec | int


def _panel() -> int:
    """How many columns are factored at a time."""
    return 2 * vector_bytes() // 8


def factors_shape(n: int) -> Shape:
    """Whole panels, so that there is no code for a remainder. The margin keeps rows on whole cache lines."""
    side = -(-n // _panel()) * _panel()
    return (n, n + 2) if n <= _panel() else (side, side + 8)


def solving_width() -> int:
    """How many right-hand sides are solved at a time."""
    return accumulators() // 6 * vector_bytes() // 8


class _Matrix(NamedTuple):
    kernel: Branching
    pointer: str
    down: int
    across: int

    def at(self, i: Position, j: Position) -> _Matrix:
        pointer = self.pointer
        for index, stride in ((i, self.down), (j, self.across)):
            pointer = self.kernel.advance(
                pointer, F64, index if isinstance(index, int) else index.name, stride
            )
        return self._replace(pointer=pointer)

    def load(self, i: Position, j: Position, width: int = 1) -> Vec:
        return self.kernel.load(self.at(i, j).pointer, F64, [k * self.across for k in range(width)])

    def store(self, i: Position, j: Position, value: Vec) -> None:
        self.kernel.store(value, self.at(i, j).pointer, [k * self.across for k in range(value.lanes)])

    def reversed(self, n: int, columns: bool) -> _Matrix:
        """Upside down, and mirrored too if `columns`: an upper triangle then becomes a lower one."""
        corner = self.at(n - 1, n - 1 if columns else 0)
        return corner._replace(down=-self.down, across=-self.across if columns else self.across)


def _matrices(kernel: Branching, *views: View) -> Iterator[list[_Matrix]]:
    with Cursor.at_start(kernel, views).over(batch_axes(views)) as cursor:
        yield [_Matrix(kernel, pointer, *view.strides[-2:]) for pointer, view in zip(cursor.pointers, views)]


def _each_block(kernel: Branching, count: int, size: int) -> Iterator[tuple[Word, int]]:
    for first, repeats, length in blocks(count, size):
        with kernel.loop(repeats) as i:
            yield kernel.word(Word(kernel, i) * size + first), length


def _spread(x: Vec, width: int) -> Vec:
    return x.pick([0] * width)


def _eliminated(lower: _Matrix, x: _Matrix, row: Vec, known: Vec, height: int, width: int) -> list[Vec]:
    """A block of `x` from `row` on, less what its first `known` rows account for."""
    block, factors = x.at(row, 0), lower.at(row, 0)
    rows = [Variable(block.load(i, 0, width)) for i in range(height)]
    with x.kernel.each(known) as j:
        solved, column = x.load(j, 0, width), factors.at(0, j)
        for i, total in enumerate(rows):
            total.set((-_spread(column.load(i, 0), width)).times_plus(solved, total.get()))
    return [total.get() for total in rows]


def _substitute(lower: _Matrix, x: _Matrix, row: Vec, height: int, width: int, unit: bool) -> None:
    """Solve a block of rows, given all those above it. With `unit`, the diagonal counts as 1."""
    rows, triangle = _eliminated(lower, x, row, row, height, width), lower.at(row, row)
    for i in range(height):
        for j in range(i):
            rows[i] = (-_spread(triangle.load(i, j), width)).times_plus(rows[j], rows[i])
        if not unit:
            rows[i] = rows[i] / _spread(triangle.load(i, i), width)
        x.store(row + i, 0, rows[i])


def factor(n: int, pivoting: bool, view: View) -> Branching:
    """In place, a panel at a time. It fails, once it is done, if a pivot is lost in rounding."""
    kernel, side, width = Branching(), view.shape[-2], min(n, _panel())
    height, sound = width // 2, Variable(kernel.constant(True, BOOL, 1))
    for [a] in _matrices(kernel, view):
        with kernel.each(kernel.word(n)) as i:
            a.store(i, side, i.as_vector().to(F64))
        for left, _ in _each_block(kernel, side, width):
            panel = a.at(0, left)
            if side > width:  # bring it up to date with the panels before it
                with kernel.each(left / height) as i:
                    _substitute(a, panel, i * height, height, width, unit=True)
                with kernel.each((side - left) / height) as i:
                    row = i * height + left
                    for r, value in enumerate(_eliminated(a, panel, row, left, height, width)):
                        panel.store(row + r, 0, value)
            with kernel.each((n - left < width).choose(n - left, width)) as column:
                k = column + left
                sign = _exchange(a, k, n, side) if pivoting else 1
                pivot = a.load(k, k)
                a.store(k, side + 1, pivot * sign)
                size = pivot.call("fabs") if pivoting else pivot
                sound.set(sound.get() & ~(size <= LOST_PIVOT * _cancelled(a, k)))
                _clear_below(panel, k, column, n, width, pivot.equals(0).choose(1, pivot))
    kernel.fail_unless(sound.get())
    return kernel


def _cancelled(a: _Matrix, k: Vec) -> Vec:
    """The size of the terms that were taken from pivot `k`."""
    total = Variable(a.kernel.constant(0, F64, 1))
    with a.kernel.each(k) as j:
        total.set(total.get() + (a.load(k, j) * a.load(j, k)).call("fabs"))
    return total.get()


def _exchange(a: _Matrix, k: Vec, n: int, side: int) -> Vec:
    """Bring the largest entry of column `k` to the diagonal. Returns -1 if rows were exchanged, else 1."""
    kernel = a.kernel
    best, largest = Variable(k), Variable(a.load(k, k).call("fabs"))
    with kernel.each(n - 1 - k) as i:
        size = a.load(i + k + 1, k).call("fabs")
        larger = size > largest.get()
        best.set(kernel.word(larger).choose(i + k + 1, best.get()))
        largest.set(larger.choose(size, largest.get()))
    other = kernel.word(best.get())
    with kernel.when(other.differs(k)):
        for j, width in _each_block(kernel, side + 1, _panel()):
            upper, lower = a.load(k, j, width), a.load(other, j, width)
            a.store(k, j, lower)
            a.store(other, j, upper)
    return other.differs(k).choose(kernel.constant(-1, F64, 1), 1)


def _clear_below(panel: _Matrix, k: Vec, column: Word, n: int, width: int, pivot: Vec) -> None:
    kernel = panel.kernel
    lane, here = kernel.lane_numbers(width), _spread(column.as_vector(), width)
    upper, later, own = panel.load(k, 0, width), lane > here, lane.equals(here)
    with kernel.each(n - 1 - k) as i:
        row = panel.at(i + k + 1, 0)
        ratio, old = _spread(row.load(0, column) / pivot, width), row.load(0, 0, width)
        row.store(0, 0, later.choose((-ratio).times_plus(upper, old), own.choose(ratio, old)))


def solve(transposed: bool, *views: View) -> Branching:
    """Its views are the factors, the right-hand sides, the result and a panel to work in. A 0 pivot fails."""
    kernel, side, (n, columns) = Branching(), views[0].shape[-2], views[2].shape[-2:]
    for factors, b, out, work in _matrices(kernel, *views):

        def origin(i: Vec, factors: _Matrix = factors) -> Word:
            number = factors.load(i, side)
            return kernel.word(number.new(f"fptosi {number} to <1 x i64>", I64))

        both = factors._replace(down=factors.across, across=factors.down) if transposed else factors
        for left, width in _each_block(kernel, columns, views[3].shape[-1]):
            with kernel.each(kernel.word(n)) as i:
                kernel.fail_unless(factors.load(i, i).differs(0))
                work.store(i, 0, b.load(i if transposed else origin(i), left, width))
            for row, height in _each_block(kernel, n, 4):
                _substitute(both, work, row, height, width, unit=not transposed)
            upper, flipped = both.reversed(n, columns=True), work.reversed(n, columns=False)
            for row, height in _each_block(kernel, n, 4):
                _substitute(upper, flipped, row, height, width, unit=transposed)
            with kernel.each(kernel.word(n)) as i:
                out.store(origin(i) if transposed else i, left, work.load(i, 0, width))
    return kernel


def solve_triangular(lower: bool, unit: bool, triangle: View, sides: View) -> Branching:
    """In place. A 0 on the diagonal fails."""
    kernel, (n, columns) = Branching(), sides.shape[-2:]
    for a, x in _matrices(kernel, triangle, sides):
        with kernel.each(kernel.word(0 if unit else n)) as i:
            kernel.fail_unless(a.load(i, i).differs(0))
        if not lower:
            a, x = a.reversed(n, columns=True), x.reversed(n, columns=False)
        for left, width in _each_block(kernel, columns, solving_width()):
            for row, height in _each_block(kernel, n, 4):
                _substitute(a, x.at(0, left), row, height, width, unit)
    return kernel
