"""What the reader must know for the formulas to be true."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import operations as ops
from .reverse import Reverse
from .terms import Symbol
from .text import escaped, text

SINGULAR = {
    **dict.fromkeys(
        [ops.eigh, ops.svd],
        "Where values are tied, backward() and source() take more care.",
    ),
    ops.usually: "Outside the support of a distribution, backward() and source() take more care.",
    ops.det: "Where a determinant is 0, backward() and source() use its cofactors.",
    ops.power: "Where the base of a power is 0, backward() and source() avoid 0 * inf.",
    **dict.fromkeys(
        [ops.norm, ops.std, ops.hypot], "Where a norm or a standard deviation is 0, its gradient is 0."
    ),
    **dict.fromkeys([ops.maximum, ops.minimum], "At a tie in maximum or minimum, each side gets half."),
}


def notes(reverse: Reverse, shown: Sequence[Symbol]) -> list[str]:
    return [*_conventions(reverse, shown), *_assumptions(reverse), *_unnamed(reverse)]


def _conventions(reverse: Reverse, shown: Sequence[Symbol]) -> Iterator[str]:
    result = text(reverse.forward.results[0])
    if reverse.m and reverse.forward.mean:
        m, count = reverse.m.name, reverse.forward.mean.m
        line = f"{result} is a mean over {m} = {count} example{'s' * (count != 1)}"
        scaled = [text(x) for x in shown if x.of and reverse.forward.per_example(x.of.node)]
        if scaled:
            which = listed(scaled) if len(scaled) < 7 else ", ".join([*scaled[:3], "...", scaled[-1]])
            verb, whose = ("is", "its") if len(scaled) == 1 else ("are", "their")
            line += f"; {which} {verb} per example: {m} times {whose} .grad"
        yield f"{line}."
    results, seeds = [listed([text(x) for x in side]) for side in (reverse.seeds, reverse.seeds.values())]
    if len(reverse.seeds) > 1:
        yield f"{seeds} are the gradients that reach {results} from outside."
    elif len(reverse.forward.results) > 1:
        yield f"{seeds} is the gradient that reaches {results} from outside."
    elif reverse.seeds:
        yield f"{results} is not one number: {seeds} is the gradient that reaches it."


def _assumptions(reverse: Reverse) -> Iterator[str]:
    for x, axis in reverse.lines.simplify.distributions.items():
        yield f"{text(x)} adds up to 1 along axis {', '.join(map(str, axis))}."
    other = "At the singular points of {}, backward() and source() take more care."
    yield from dict.fromkeys(SINGULAR.get(op) or other.format(op.name) for op in reverse.rules.singular)


def _unnamed(reverse: Reverse) -> Iterator[str]:
    leaves: dict[bool, list[str]] = {False: [], True: []}
    for x in reverse.forward.unnamed:
        leaves[bool(x.node and x.node.requires_grad)].append(f"{x.name} {x.shape}")
    if leaves[True]:
        yield f"Unnamed, with a gradient: {listed(leaves[True])}. Pass names=locals(), or give each a name=."
    if leaves[False]:
        yield f"Unnamed array{'s' * (len(leaves[False]) > 1)}: {listed(leaves[False])}. Pass names=locals()."
        yield "NumPy works out 1 - Y or X.T on a plain array before the engine sees it: write Y = Tensor(Y)."


def listed(names: list[str], most: int = 6) -> str:
    names = [escaped(name) for name in names[:most]] + [f"{len(names) - most} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
