"""Which steps share a loop, and in what order the loops run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ....ops.arithmetic import positive
from ....program.steps import Step
from ..kernels.loops import domain
from ..kernels.scalars import MIN_TABLE_STEPS
from ..operations import STORED, Role, is_effect, is_view, on_integers

MAX_LOOP_STEPS = 96  # steps in a loop over arrays; beyond that, registers spill and compiling is slow


def source(step: Step, roles: dict[Step, Role]) -> Step:
    """The step whose memory holds this one's value."""
    while roles.get(step) == "view":
        step = step.args[0]
    return step


def _key(step: Step, role: Role) -> Hashable:
    """Equal for steps that may share a loop. A table of scalars holds floats, so integers stay out of it."""
    if role not in ("map", "reduce") or (
        step.op in (positive, STORED) and step.ndim > 1 and is_view(step.args[0])
    ):
        return step
    if role == "map" and step.dtype.kind == "f":
        return step.shape
    return domain(step) or ("no table" if role == "reduce" or on_integers(step) else ())


def is_table(group: Sequence[Step], roles: dict[Step, Role]) -> bool:
    """Whether a group is run as a table of scalars."""
    return len(group) >= MIN_TABLE_STEPS and _key(group[0], roles[group[0]]) == ()


def schedule(steps: Sequence[Step], roles: dict[Step, Role]) -> list[list[Step]]:
    """Groups of steps in running order: a loop's worth, or one of another kind. Views are left out."""
    scalars, others, waiting = [], [], set[Step]()
    for step in steps:  # a large graph of scalars that waits for nothing else needs no stages
        if (role := roles[step]) == "given":
            continue
        if role == "map" and waiting.isdisjoint(step.args) and _key(step, role) == ():
            scalars.append(step)
        else:
            others.append(step)
            waiting.add(step)
    return [scalars, *_staged(others, roles)] if len(scalars) >= MIN_TABLE_STEPS else _staged(steps, roles)


def _staged(steps: Sequence[Step], roles: dict[Step, Role]) -> list[list[Step]]:
    """Each step gets a stage, counted back from the end. It starts as late as its uses allow, which puts
    it in the loop that uses it, and then moves up into a loop that makes one of its operands, if it can.
    """
    work = [step for step in steps if roles[step] not in ("given", "view")]
    stage = dict.fromkeys(work, 0)
    fused: dict[Step, list[Step]] = {}  # operands that may be computed in the same loop
    apart: dict[Step, list[Step]] = {}  # those that must be finished first
    keys: dict[Step, Hashable] = {}
    effect = None
    for step in work:
        near = fused[step] = []
        far = apart[step] = []
        key = keys[step] = _key(step, roles[step])
        for arg in step.args:
            if arg in stage:
                (near if keys[arg] == key and roles[arg] == "map" else far).append(arg)
            elif (arg := source(arg, roles)) in stage:
                far.append(arg)
        if is_effect(step):
            far += [effect] if effect else []
            effect = step

    urgent = {effect}  # effects come early, so that nothing has changed yet if one of them raises
    chain: dict[Step, int] = defaultdict(int)
    for step in reversed(work):
        now = stage[step]
        if step.shape and chain[step] > MAX_LOOP_STEPS // 2:
            now = stage[step] = now + 1
            chain[step] = 0
        for arg in fused[step]:
            if now >= stage[arg]:
                stage[arg] = now
                if arg.shape:
                    chain[arg] = chain[step] + 1
        for arg in apart[step]:
            if now >= stage[arg]:
                stage[arg], chain[arg] = now + 1, 0
        if step in urgent:
            urgent.update(fused[step], apart[step])

    groups: dict[tuple[int, Hashable], list[Step]] = defaultdict(list)
    first = max(stage.values(), default=0)
    for step in work:
        key = keys[step]
        ready = min([stage[arg] - 1 for arg in apart[step]], default=first)
        beside = min([stage[arg] for arg in fused[step]], default=None)
        if step in urgent:
            stage[step] = ready if beside is None else min(ready, beside)
        elif (
            beside is not None
            and beside <= ready
            and (key == () or len(groups[beside, key]) < MAX_LOOP_STEPS)
        ):
            stage[step] = beside
        groups[stage[step], key].append(step)

    ordered = []
    for (_, key), group in sorted(groups.items(), key=lambda item: -item[0][0]):
        size = len(group) if key == () else MAX_LOOP_STEPS
        ordered += [group[i : i + size] for i in range(0, len(group), size or 1)]
    return ordered


def operands_of(group: Iterable[Step]) -> dict[Step, None]:
    """What the steps read besides each other, in order."""
    members = set(group)
    return dict.fromkeys([arg for step in group for arg in step.args if arg not in members])
