"""A whole loop as one operation. Its derivative is another loop, which runs the other way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops import Op, Operand, Value
from ..ops.results import pack, unpack
from ..ops.shape import cast
from ..program.loop import Body
from ..program.steps import PYTHON_NUMBERS, Step
from ..program.traced import innermost, is_data, weakened
from ..safety.state import peek
from ..tree import leaves_with_paths, numbers, with_numbers
from .derivatives import grad
from .staging import Kind, Untraceable, as_array, own, plain, stage

# From the carries and a row of each x, to the next carries and any tree of ys.
Round = Callable[[Sequence[Value], Sequence[Value]], tuple[list[Value], Any]]


def loop(
    one_round: Round,
    init: Sequence[Value],
    xs: Sequence[Value],
    length: int,
    reverse: bool,
    reaching: object = None,
) -> tuple[list[Value], Any]:
    """Trace one round, and run them all as one step: the final carries, and the stacked ys."""
    if length == 1:
        return unrolled(one_round, init, xs, length, reverse)
    n = len(init)
    examples = [*map(plain, init), *[plain(x)[-1 if reverse else 0] for x in xs]]
    kinds = list(map(Kind.of, (*init, *xs)))
    while True:  # until each carry comes out as it went in: a 0 may turn into a float, or into a Tensor
        staged = stage(lambda *a: one_round(a[:n], a[n:]), examples, kinds, reaching, calls_hosts=False)
        source = staged.program
        wider = list(map(_widened, examples[:n], source.inputs, source.outputs))
        if any(x is not y and not step.weak for x, y, step in zip(wider, examples, source.inputs)):
            return _peeled(one_round, init, xs, length, reverse, reaching)
        joined = [Kind(*map(max, before, after)) for before, after in zip(kinds[:n], staged.kinds)]
        if joined == kinds[:n] and all(x is y for x, y in zip(wider, examples)):
            break
        kinds[:n] = joined
        examples[:n] = [np.asarray(x)[()] if kind.is_tensor else x for x, kind in zip(wider, joined)]
    init = [x if _dtype(x) == step.dtype else cast(x, step.dtype) for x, step in zip(init, source.inputs)]
    compiler = trace.compile_loop if (trace := innermost()) else None
    body = Body(source, n, len(xs), [*examples, *map(plain, staged.captured)], compiler)
    whole = body.saving_carries() if source.tracked.intersection(source.outputs) else body
    out = list(unpack(SCAN(*staged.inputs([*init, *xs]), body=whole, length=length, reverse=reverse)))
    staged.run_checks(out[len(staged.kinds) :])
    out[:n] = [weakened(peek(x)) if step.weak else x for x, step in zip(out[:n], source.outputs)]
    return staged.rebuilt(out)  # type: ignore[no-any-return]


def _peeled(
    one_round: Round, init: Sequence[Value], xs: Sequence[Value], length: int, reverse: bool, reaching: object
) -> tuple[list[Value], Any]:
    """As `loop`, with the first round by itself: it computes in other dtypes than those after it."""
    head, tail = (slice(-1, None), slice(-1)) if reverse else (slice(1), slice(1, None))
    carries, first = unrolled(one_round, list(map(own, init)), [x[head] for x in xs], 1, reverse)
    carries, rest = loop(one_round, carries, [x[tail] for x in xs], length - 1, reverse, reaching)
    pairs = zip(numbers(rest), numbers(first)) if reverse else zip(numbers(first), numbers(rest))
    return carries, with_numbers(rest, map(np.concatenate, pairs))


def unrolled(
    one_round: Round, init: Sequence[Value], xs: Sequence[Value], length: int, reverse: bool
) -> tuple[list[Value], Any]:
    """As `loop`, round by round. Each gets values of its own, which it may write to."""
    carries, first, ys = list(init), None, list[list[Value]]()
    for i in range(length)[:: -1 if reverse else 1]:
        carries, y = one_round(carries, [own(x[i]) for x in xs])
        first = first if ys else y
        ys.append(list(map(own, matched("y", first, y))))
        carries = list(map(own, carries))
    return carries, with_numbers(first, map(_stack, zip(*ys[:: -1 if reverse else 1])))


def _stack(parts: Sequence[Value]) -> Value:
    """A Python number among them, such as a first carry of 0, takes the dtype of the others."""
    is_weak = [type(plain(x)) in PYTHON_NUMBERS for x in parts]
    if any(is_weak) and not all(is_weak):
        dtype = np.result_type(*[plain(x) if weak else x.dtype for x, weak in zip(parts, is_weak)])
        parts = [cast(x, dtype) if weak else x for x, weak in zip(parts, is_weak)]
    return np.stack(parts)


def matched(what: str, first: Any, now: Any) -> list[Value]:
    """The numbers in `now`, which must be nested and shaped as `first` is, in the order of `first`."""
    pairs = (
        zip(first, now) if type(first) is type(now) is tuple and len(first) == len(now) else [(first, now)]
    )
    if all(isinstance(y, Operand) and getattr(x, "shape", None) == y.shape for x, y in pairs):
        return list(now) if type(now) is tuple else [now]  # the usual case, on every round
    old, new = dict(leaves_with_paths(first, what)), dict(leaves_with_paths(now, what))
    if old.keys() != new.keys():
        raise TypeError(f"scan's {what} must stay nested in one way, but was {list(old)} and is {list(new)}")
    for path, x in new.items():
        if not (x is None or is_data(x) or isinstance(x, Operand)):
            x = new[path] = as_array(x)
        before, after = (None if y is None else np.shape(y) for y in (old[path], x))
        if before != after:
            raise ValueError(f"scan's {path} must keep its shape, but went from {before} to {after}")
    return [new[path] for path, x in old.items() if x is not None]


def _dtype(x: Value) -> np.dtype[Any]:
    return np.asarray(plain(x)).dtype


def _widened(x: Value, before: Step, after: Step) -> Value:
    """The carry `x` in the dtype that a round gives it."""
    if before.dtype == after.dtype and (after.weak or not before.weak):
        return x
    if not np.can_cast(before.dtype, after.dtype, "same_kind" if before.weak else "safe"):
        raise Untraceable(f"a carry goes in as {before.dtype} and comes out as {after.dtype}")
    x = np.asarray(x, after.dtype)[()]
    return x.item() if before.weak and after.weak else x


def _zeros(step: Step, *leading: int) -> Value:
    return np.zeros((*leading, *step.shape), step.dtype)[()]


def _rule(
    upstream: Value, record: Value, *args: Value, body: Body, length: int, reverse: bool
) -> list[Value]:
    """Each round's vjp, at the carries that it started from. Captured inputs add their shares up."""
    g, n, m = unpack(upstream), body.carries, body.carries + body.xs
    source, saving = body.source, body.saving_carries()
    if saving is not body:
        record = SCAN(*args, body=saving, length=length, reverse=reverse)
    stacks = dict(zip(saving.source.outputs[n:], unpack(record)[n:]))
    values = [*[stacks[step] for step in source.inputs[:n]], *args[n:]]
    values = [x if step in source.tracked else peek(x) for x, step in zip(values, source.inputs)]

    # What the used results do not depend on is left out: a zero times its infinite slope would be NaN.
    used = [i for i, step in enumerate(source.outputs) if g[i] is not None and step in source.tracked]
    while True:
        reached = source.receiving_gradients_from([source.outputs[i] for i in used])
        if not (more := [i for i in range(n) if source.inputs[i] in reached and i not in used]):
            break
        used = sorted(used + more)
    carries, ys = [i for i in used if i < n], [i for i in used if i >= n]
    xs = [i for i in range(n, m) if source.inputs[i] in reached]
    captured = [i for i in range(m, len(args)) if source.inputs[i] in reached]
    wanted, part = carries + captured + xs, source.with_outputs([source.outputs[i] for i in used])

    def backwards(state: Sequence[Value], rows: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        now = dict(enumerate([*rows[:m], *values[m:]]))
        weights, totals = [*state[: len(carries)], *rows[m:]], state[len(carries) :]

        def weighted(chosen: dict[int, Value]) -> Value:
            return sum([(y * w).sum() for y, w in zip(part.run(list((now | chosen).values())), weights)])

        found = grad(weighted)({i: now[i] for i in wanted})
        totals = [total + found[i] for total, i in zip(totals, captured)]
        return [*[found[i] for i in carries], *totals], [found[i] for i in xs]

    shares: dict[int, Value] = {}
    if used:
        init = [_zeros(source.inputs[i]) if i >= n or g[i] is None else g[i] for i in carries + captured]
        final, stacked = loop(backwards, init, [*values[:m], *[g[i] for i in ys]], length, not reverse)
        shares = dict(zip(wanted, [*final, *stacked]))
    return [
        shares[i] if i in shares else np.broadcast_to(_zeros(step), np.shape(args[i]))
        for i, step in enumerate(source.inputs)
    ]


# From the first carries, the xs and what the body captures, to the last carries and the stacked ys.
SCAN = Op("scan", lambda *values, body, length, reverse: pack(body.run(values, length, reverse)), joint=_rule)
