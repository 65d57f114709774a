"""Finding the steps that can work through a long axis, such as the examples, one tile at a time.

A tile's intermediates stay in the cache, and tiles can go to different cores. What is added up over the
axis is kept per tile and summed in order, so that results do not depend on which thread took which tile.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...ops.indexing import getitem
from ...ops.linalg import matmul
from ...ops.shape import reshape
from ...program.steps import CALL, CHECK, Step
from .loops import domain
from .operations import TRANSCENDENTAL, Role, for_blas

MIN_TILED_AXIS = 1024
MIN_TILED_WORK = 400_000  # elements of work
MIN_PARALLEL_WORK = 150_000  # in one loop or product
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


def _cut(step: Step, role: Role, m: int, cuts: dict[Step, Cut]) -> Cut | None:
    args = step.args
    known = [cuts[arg].result if arg in cuts else None for arg in args]
    if role == "product":
        (rows, inner), columns = args[0].shape, args[1].shape[1]
        options = [(rows, Cut(0, (0, None))), (columns, Cut(1, (None, 1))), (inner, Cut(None, (1, 0)))]
        small = rows * inner * columns // m <= MAX_TILED_WEIGHTS
        return next((cut for n, cut in options if n == m and small), None)
    if role == "view":
        axis = known[0]
        if axis is None or step.shape.count(m) != 1 or args[0].shape.count(m) != 1 or step.op is getitem:
            return None
        kept = [n for n in step.shape if n != 1] == [n for n in args[0].shape if n != 1]
        return Cut(step.shape.index(m), (axis,)) if kept or step.op is not reshape else None
    if role not in ("map", "reduce") or m not in (shape := domain(step)):
        return None
    axis = shape.index(m)
    if role == "reduce":
        lost = step.params["axis"]
        after = axis - (0 if step.params["keepdims"] else sum(other < axis for other in lost))
        return Cut(None if axis in lost else after, (axis,))
    own = [axis - len(shape) + len(arg.shape) for arg in args]
    return Cut(axis, tuple(i if i >= 0 and arg.shape[i] == m else None for i, arg in zip(own, args)))


def _work(step: Step, role: Role) -> int:
    if role == "product":
        return step.size * step.args[0].shape[1] // 4
    if role == "map":
        return step.size * (10 if step.op in TRANSCENDENTAL else 1)
    return step.args[0].size if role == "reduce" else 0


def _even_part(m: int, most: int, grain: int) -> int:
    """A multiple of `grain`, and if possible a divisor of `m`, since a remainder doubles the code."""
    most = max(grain, most - most % grain)
    return next((size for size in range(most, most // 2, -grain) if m % size == 0), most)


def _tile(m: int, cuts: dict[Step, Cut]) -> int:
    widest = max(x.size * x.dtype.itemsize // m for s in cuts for x in (s, *s.args) if m in x.shape)
    products = any(step.op is matmul for step in cuts)
    most = min(max(TILE_BYTES // widest, 128 if products else 1), m // 4)
    return _even_part(m, most, 16 if most >= 16 else 1)


def parallel_region(group: Sequence[Step], roles: dict[Step, Role]) -> Region | None:
    """One large loop or product, cut into a few parts for the cores to share."""
    step = group[0]
    if (
        not (step.shape or roles[step] == "reduce")
        or sum(_work(s, roles[s]) for s in group) < MIN_PARALLEL_WORK
    ):
        return None
    if roles[step] == "product":
        if for_blas(step):
            return None
        rows, columns = step.shape
        m, cut = (columns, Cut(1, (None, 1))) if columns >= min(rows, 128) else (rows, Cut(0, (0, None)))
        cuts, grain = {step: cut}, 16
    else:
        m = next((n for n in domain(step) if n >= 16), 0)
        if not m:
            return None
        cuts = {s: own for s in group if (own := _cut(s, roles[s], m, {}))}
        grain = 16 if len(domain(step)) == 1 else 1
    if m < 2 * grain:
        return None
    return Region(m, _even_part(m, min(-(-m // 8), 64 * grain), grain), cuts)


def split(steps: Sequence[Step], roles: dict[Step, Role]) -> list[list[Step] | Region]:
    """The steps in running order: stretches of ordinary ones, and regions that are tiled."""
    lengths: Counter[int] = Counter()
    for step in steps:
        if (
            step.args
            and step.args[0].size + step.size > MIN_TILED_AXIS
            and (work := _work(step, roles[step]))
        ):
            lengths.update({n: work for n in (*step.shape, *step.args[0].shape) if n >= MIN_TILED_AXIS})
    if not lengths or lengths.most_common(1)[0][1] < MIN_TILED_WORK:
        return [list(steps)]
    [(m, _)] = lengths.most_common(1)
    cuts: dict[Step, Cut] = {}
    for step in steps:
        if cut := _cut(step, roles[step], m, cuts):
            cuts[step] = cut

    # Stages count back from the end; the odd ones are tiled. Each step is as late as its uses allow.
    stage = dict.fromkeys(steps, 0)
    effects = [step for step in steps if step.op in (CALL, CHECK)]
    earlier = dict(zip(effects[1:], effects))
    for step in reversed(steps):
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
        now = min([stage[arg] for arg in needs if arg.args or arg.op in (CALL, CHECK)], default=first)
        if step not in cuts:
            stage[step] = now - now % 2
        elif roles[step] != "product" and all(arg not in cuts or stage[arg] % 2 == 0 for arg in needs):
            stage[step] = max(stage[step], now - now % 2)  # it runs whole

    stages = defaultdict(list)
    for step in steps:
        stages[stage[step]].append(step)
    parts: list[list[Step] | Region] = [[]]
    for now, group in sorted(stages.items(), reverse=True):
        if now % 2 and sum(_work(step, roles[step]) for step in group) >= MIN_TILED_WORK:
            inside = {step: cuts[step] for step in group}
            parts += [Region(m, _tile(m, inside), inside), []]
        else:
            parts[-1] += group  # type: ignore[operator]
    return parts
