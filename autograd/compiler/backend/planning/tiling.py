"""Finding the steps that can work through a long axis, such as the examples, one tile at a time.

A tile's intermediates stay in the cache, and tiles can go to different cores. What is added up over the
axis is kept per tile and summed in order, so that results do not depend on which thread took which tile.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ....ops.linalg import matmul
from ....program.steps import Step
from ..operations import CONTRACT, Role, is_effect
from .cuts import Cut, Region, cut_along, even_part, work_of
from .sharing import MIN_PARALLEL_WORK

MIN_TILED_AXIS = 1024
MIN_BATCH = 16  # rows of a loop's carry, from which each round is shared among the cores
MIN_TILED_WORK = 400_000  # elements of work
TILE_BYTES = 32_768  # for the widest value in a tile


def _tile(m: int, cuts: dict[Step, Cut]) -> int:
    parts = [pair for s, cut in cuts.items() for pair in zip((s, *s.args), (cut.result, *cut.operands))]
    widest = max(x.size * x.dtype.itemsize // m for x, axis in parts if axis is not None)
    products = any(step.op in (matmul, CONTRACT) for step in cuts)
    across_rows = any(x.ndim > 1 and axis == x.ndim - 1 for x, axis in parts)
    most = min(max(TILE_BYTES // widest, 128 if products or across_rows else 1), m // 4)
    return even_part(m, most, 16 if most >= 16 else 1)


def _short_axis(x: Step, batch: int) -> list[int]:
    """Its first axis, if that is worth tiles however short: it far outweighs the others, or is the batch."""
    first = sum(x.shape[:1])
    outweighs = 4 * first >= MIN_TILED_AXIS and first * first >= 8 * x.size
    return [first] if outweighs or first == batch >= MIN_BATCH else []


def split(
    steps: Sequence[Step], roles: dict[Step, Role], lazy: set[Step], batch: int
) -> list[list[Step] | Region]:
    """The steps in running order: stretches of ordinary ones, and regions that are tiled."""
    lengths: Counter[int] = Counter()
    least = MIN_PARALLEL_WORK if batch else MIN_TILED_WORK
    for step in steps:
        large = step.args and step.args[0].size + step.size > MIN_TILED_AXIS
        if large and (work := work_of(step, roles[step])):
            both = sorted((step, step.args[0]), key=lambda x: x.size)
            axes = [n for x in both for n in x.shape if n >= MIN_TILED_AXIS]
            lengths.update(dict.fromkeys(axes + _short_axis(both[-1], batch), work))
    if not lengths or lengths.most_common(1)[0][1] < least:
        return [list(steps)]
    [(m, _)] = lengths.most_common(1)
    cuts: dict[Step, Cut] = {}
    for step in steps:
        if cut := cut_along(step, roles[step], m, cuts):
            cuts[step] = cut

    # Stages count back from the end; the odd ones are tiled. Each step is as late as its uses allow.
    stage = dict.fromkeys(steps, 0)
    effects = [step for step in steps if is_effect(step)]
    earlier = dict(zip(effects[1:], effects))
    for step in reversed(steps):
        if roles[step] == "view" and stage[step] % 2 == 0:  # tiles would have to copy it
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
        reads_pieces = any(arg in lazy and stage[arg] != now for step in group for arg in step.args)
        fused = reads_pieces and not any(roles[step] == "product" for step in group)
        if now % 2 and not fused and sum(work_of(step, roles[step]) for step in group) >= least:
            inside = {step: cuts[step] for step in group}
            parts += [Region(m, _tile(m, inside), inside), []]
        else:
            parts[-1] += group  # type: ignore[operator]
    return parts
