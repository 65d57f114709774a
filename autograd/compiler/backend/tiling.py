"""Finding the steps that can work through a long axis, such as the examples, one tile at a time.

A tile's intermediates stay in the cache, and tiles can go to different cores. What is added up over the
axis is kept per tile and summed in order, so that results do not depend on which thread took which tile.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ops.indexing import ARRAY, Index, getitem, scatter
from ...ops.linalg import matmul
from ...ops.shape import broadcast_to, reshape, transpose
from ...program.steps import Shape, Step
from .factoring import solving_width
from .gathering import picked_axes
from .loops import domain
from .memory import spelled_out
from .operations import CONTRACT, LU_SOLVE, PACK, TRANSCENDENTAL, TRIANGULAR, Role, is_effect
from .pieces import placements

MIN_TILED_AXIS = 1024
MIN_BATCH = 16  # rows of a loop's carry, from which each round is shared among the cores
MIN_TILED_WORK = 400_000  # elements of work
MIN_PARALLEL_WORK = 150_000  # in one loop or product
PARTS = 8  # into which one step is cut for the cores
MAX_DOT_TERMS = 4096  # in one running sum of a product
MAX_PARTIAL_SIZE = 2**18  # elements in the result of a product that is added up from parts
TILE_BYTES = 32_768  # for the widest value in a tile
MAX_TILED_WEIGHTS = 70_000  # elements in a product's other operand, which every tile reads again


class Cut(NamedTuple):
    """Along which axis a step's result and operands are cut. A result that is not cut is a partial one."""

    result: int | None
    operands: tuple[int | None, ...]


class Region(NamedTuple):
    length: int
    tile: int
    cuts: dict[Step, Cut]  # its steps, in order


def _own_axes(shape: Shape, axis: int, args: Sequence[Step]) -> tuple[int | None, ...]:
    """Each operand's axis that is this one of `shape` when broadcast, if it has the whole length."""
    own = [axis - len(shape) + arg.ndim for arg in args]
    return tuple(i if i >= 0 and arg.shape[i] == shape[axis] else None for i, arg in zip(own, args))


def _product_cuts(step: Step) -> list[tuple[int, Cut]]:
    """Each length along which a product can be cut, and how: the stack's, rows, columns and terms."""
    (a, b), last = step.args, step.ndim - 1
    stack = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), 0, 0)
    return [
        *[
            (n, Cut(i if step.shape[i] == n else None, _own_axes(stack, i, step.args)))
            for i, n in enumerate(stack[:-2])
        ],
        (a.shape[-2], Cut(last - 1, (a.ndim - 2, None))),
        (b.shape[-1], Cut(last, (None, b.ndim - 1))),
        (a.shape[-1], Cut(None, (a.ndim - 1, b.ndim - 2))),
    ]


def _gather_cut(step: Step, m: int) -> Cut | None:
    table, *arrays = step.args
    picks, (_, first) = (
        np.broadcast_shapes(*[x.shape for x in arrays]),
        picked_axes(step.params["index"], table.ndim),
    )
    return (
        Cut(first + picks.index(m), (None, *_own_axes(picks, picks.index(m), arrays))) if m in picks else None
    )


def _view_cut(step: Step, axis: int) -> Cut | None:
    x = step.args[0]
    if step.op is transpose:
        return Cut(step.params["axes"].index(axis), (axis,))
    if step.op is broadcast_to:
        return Cut(axis + step.ndim - x.ndim, (axis,))
    if step.op is reshape:  # the axis must stay whole
        before = [math.prod(step.shape[:i]) if n == x.shape[axis] else 0 for i, n in enumerate(step.shape)]
        return Cut(before.index(start), (axis,)) if (start := math.prod(x.shape[:axis])) in before else None
    whole = step.op is getitem and axis == 0 and _keeps_rows(step.params["index"], x.ndim)
    return Cut(0, (0,)) if whole else None


def _keeps_rows(index: Index, ndim: int) -> bool:
    return bool(spelled_out(index, ndim)[0] == slice(None))


def _pieces_cut(step: Step, m: int) -> Cut | None:
    if (
        step.op is PACK
        or step.shape[:1] != (m,)
        or any(x.shape[:1] != (m,) or x.ndim != step.ndim for x in step.args)
    ):
        return None
    indices = placements(step)
    whole = len(indices) == len(step.args) and all(
        _keeps_rows(index, step.ndim) and None not in index for index in indices
    )
    return Cut(0, (0,) * len(step.args)) if whole else None


def _cut(step: Step, role: Role, m: int, cuts: dict[Step, Cut]) -> Cut | None:
    args = step.args
    known = [cuts[arg].result if arg in cuts else None for arg in args]
    if role == "product":
        cut = next((cut for n, cut in _product_cuts(step) if n == m), None)
        whole = (
            [x for x, axis in zip((step, *args), (cut.result, *cut.operands)) if axis is None] if cut else []
        )
        return cut if all(x.size <= MAX_TILED_WEIGHTS for x in whole) else None
    if role == "gather":
        return _gather_cut(step, m)
    if role == "view":
        return None if known[0] is None else _view_cut(step, known[0])
    if role == "pieces":
        return _pieces_cut(step, m)
    if role not in ("map", "reduce") or m not in (shape := domain(step)):
        return None
    axis = shape.index(m)
    if role == "reduce":
        lost = step.params["axis"]
        after = axis - (0 if step.params["keepdims"] else sum(other < axis for other in lost))
        return Cut(None if axis in lost else after, (axis,))
    return Cut(axis, _own_axes(shape, axis, args))


def _work(step: Step, role: Role) -> int:
    if role == "product":
        return math.prod(n for n, _ in _product_cuts(step)) // 4
    if role == "map":
        return step.size * (10 if step.op in TRANSCENDENTAL else 1)
    if role == "pieces" and step.op is scatter and len(step.args) > len(step.params["indices"]):
        return 4 * sum(arg.size for arg in step.args)
    if step.op in (LU_SOLVE, TRIANGULAR):
        return step.size * step.shape[-2] // 4
    return step.args[0].size if role == "reduce" else 4 * step.size if role == "gather" else 0


def _even_part(m: int, most: int, grain: int) -> int:
    """A multiple of `grain`, and if possible a divisor of `m`, since a remainder doubles the code."""
    most = max(grain, most - most % grain)
    return next((size for size in range(most, most // 2, -grain) if m % size == 0), most)


def _tile(m: int, cuts: dict[Step, Cut]) -> int:
    parts = [pair for s, cut in cuts.items() for pair in zip((s, *s.args), (cut.result, *cut.operands))]
    widest = max(x.size * x.dtype.itemsize // m for x, axis in parts if axis is not None)
    products = any(step.op in (matmul, CONTRACT) for step in cuts)
    across_rows = any(x.ndim > 1 and axis == x.ndim - 1 for x, axis in parts)
    most = min(max(TILE_BYTES // widest, 128 if products else 32 if across_rows else 1), m // 4)
    return _even_part(m, most, 16 if most >= 16 else 1)


def _parallel_product(step: Step) -> Region | None:
    *stack, (m, by_rows), (n, by_columns), (k, by_terms) = _product_cuts(step)
    summed = [(length, cut) for length, cut in (*stack, (k, by_terms)) if cut.result is None]
    terms = math.prod(length for length, _ in summed)
    length, cut = next((option for option in summed if option[0] >= PARTS), max(summed, key=lambda x: x[0]))
    reads_most = 2 * PARTS * step.size <= sum(arg.size for arg in step.args) and terms >= 512
    if (terms > MAX_DOT_TERMS or reads_most) and step.size <= MAX_PARTIAL_SIZE:
        # In parts, a long sum is more accurate too.
        most = max(1, min(length * MAX_DOT_TERMS // terms, length // PARTS))
        return Region(length, _even_part(length, most, 1), {step: cut})
    kept = [(length, cut) for length, cut in stack if cut.result is not None and length > 1]
    length, cut = next((option for option in kept if option[0] >= PARTS), kept[0] if kept else (0, cut))
    shares_large_b = cut.operands[1] is None and step.args[1].size > step.size and n >= 128
    if length >= max(2, min(PARTS, max(m, n) // 32)) and not shares_large_b:
        return _in_parts(length, 1, {step: cut})
    if min(m, 128) <= n and m < 2 * n:
        return _in_parts(n, 16, {step: by_columns})
    return _in_parts(m, 16, {step: by_rows}, longest=m)


def _in_parts(m: int, grain: int, cuts: dict[Step, Cut], longest: int = 0) -> Region | None:
    most = min(-(-m // PARTS), longest or 64 * grain)
    return Region(m, _even_part(m, most, grain), cuts) if m >= 2 * grain else None


def _parallel_scatter(step: Step) -> Region | None:
    """If many rows go to a small table, each part of them can have a table of its own."""
    indices, m = step.params["indices"], sum(step.args[-1].shape[:1])
    pieces, arrays = step.args[: len(indices)], step.args[len(indices) :]
    if (
        set(map(repr, indices)) != {repr((ARRAY,))}
        or any(x.shape != (m,) for x in arrays)
        or m < 16 * step.shape[0]
    ):
        return None
    if any(piece.shape != (m, *step.shape[1:]) for piece in pieces):
        return None
    return Region(m, _even_part(m, -(-m // 4), 1), {step: Cut(None, (0,) * len(step.args))})


def parallel_region(group: Sequence[Step], roles: dict[Step, Role]) -> Region | None:
    """One large loop or other step, cut into a few parts for the cores to share."""
    step, role = group[0], roles[group[0]]
    if role == "product":
        long_sum = _work(step, role) * 4 > MAX_DOT_TERMS * step.size
        return _parallel_product(step) if long_sum or _work(step, role) >= MIN_PARALLEL_WORK else None
    if not (step.shape or role == "reduce") or sum([_work(s, roles[s]) for s in group]) < MIN_PARALLEL_WORK:
        return None
    if role == "pieces":
        return _parallel_scatter(step)
    if step.op in (LU_SOLVE, TRIANGULAR):
        by_columns = Cut(step.ndim - 1, (None, step.args[1].ndim - 1))
        return _in_parts(step.shape[-1], solving_width(), {step: by_columns})
    shape = domain(step)
    m = next((n for n in shape if n >= 16), 0)
    cuts = {s: cut for s in group if m and (cut := _cut(s, roles[s], m, {}))}
    return (
        _in_parts(m, 16 if m >= 16 * PARTS or shape.index(m) == len(shape) - 1 else 1, cuts, m)
        if cuts
        else None
    )


def _long_axes(x: Step, batch: int) -> list[int]:
    """The lengths that are worth tiles. A shorter first axis is, if it far outweighs the others."""
    first = sum(x.shape[:1])
    outweighs = 4 * first >= MIN_TILED_AXIS and first * first >= 8 * x.size
    return [n for n in x.shape if n >= MIN_TILED_AXIS] + [first] * (outweighs or first == batch >= MIN_BATCH)


def split(
    steps: Sequence[Step], roles: dict[Step, Role], lazy: set[Step], batch: int
) -> list[list[Step] | Region]:
    """The steps in running order: stretches of ordinary ones, and regions that are tiled."""
    lengths: Counter[int] = Counter()
    least = MIN_PARALLEL_WORK if batch else MIN_TILED_WORK
    for step in steps:
        if (
            step.args
            and step.args[0].size + step.size > MIN_TILED_AXIS
            and (work := _work(step, roles[step]))
        ):
            lengths.update({n: work for x in (step, step.args[0]) for n in _long_axes(x, batch)})
    if not lengths or lengths.most_common(1)[0][1] < least:
        return [list(steps)]
    [(m, _)] = lengths.most_common(1)
    cuts: dict[Step, Cut] = {}
    for step in steps:
        if cut := _cut(step, roles[step], m, cuts):
            cuts[step] = cut

    # Stages count back from the end; the odd ones are tiled. Each step is as late as its uses allow.
    stage = dict.fromkeys(steps, 0)
    effects = [step for step in steps if is_effect(step)]
    earlier = dict(zip(effects[1:], effects))
    for step in reversed(steps):
        if (
            roles[step] == "view" and stage[step] % 2 == 0
        ):  # it is free to take after its tiles, but not to store
            cuts.pop(step, None)
        cut = cuts.get(step)
        now = stage[step] = stage[step] + (stage[step] % 2 != bool(cut))
        for i, arg in enumerate(step.args):
            whole = cut and arg in cuts and (cuts[arg].result is None or cuts[arg].result != cut.operands[i])
            stage[arg] = max(stage[arg], now + bool(whole))
        if step in earlier:
            stage[earlier[step]] = max(stage[earlier[step]], now)

    # Effects, and what they wait for, move up: no state may change in place before the last that can raise.
    urgent = set(effects)
    for step in reversed(steps):
        if step in urgent:
            urgent.update(step.args)
    first = max(stage.values()) + 2
    for step in filter(urgent.__contains__, steps):
        needs = [*step.args, *([earlier[step]] if step in earlier else [])]
        now = min([stage[arg] for arg in needs if arg.args or is_effect(arg)], default=first)
        if step not in cuts:
            stage[step] = now - now % 2
        elif roles[step] != "product" and all(arg not in cuts or stage[arg] % 2 == 0 for arg in needs):
            stage[step] = max(stage[step], now - now % 2)  # it runs whole

    stages = defaultdict(list)
    for step in steps:
        stages[stage[step]].append(step)
    parts: list[list[Step] | Region] = [[]]
    for now, group in sorted(stages.items(), reverse=True):
        # Loops that read pieces gain more by reading them where they are.
        fused = not any(roles[step] == "product" for step in group) and any(
            not lazy.isdisjoint(s.args) for s in group
        )
        if now % 2 and not fused and sum(_work(step, roles[step]) for step in group) >= least:
            inside = {step: cuts[step] for step in group}
            parts += [Region(m, _tile(m, inside), inside), []]
        else:
            parts[-1] += group  # type: ignore[operator]
    return parts
