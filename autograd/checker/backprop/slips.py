"""The likely slip in a wrong line. Each is made on purpose, and named if it gives the student's numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import numpy as np

from ...graph import Node
from ...ops import OPS
from ..patterns import Comparison, in_arrangement, in_parts, in_shape, in_sums, in_values
from ..problem import Array
from .marking import Mark
from .replay import Replay

MOST_STEPS = 16  # between a line and those before it, in which slips are tried
MOST_LOOKALIKES = 4  # that are tried in place of a factor
SLOPES: dict[str, Callable[[Array], Array]] = {  # in terms of the activation a
    "the sigmoid's, a * (1 - a)": lambda a: a * (1 - a),
    "tanh's, 1 - a**2": lambda a: 1 - a**2,
    "ReLU's, a > 0": lambda a: 1.0 * (a > 0),
    "1 - a": lambda a: 1 - a,
    "(1 - a)**2": lambda a: (1 - a) ** 2,
}
Slip = tuple[str, Array]  # what was done, and what a step passes back then


def likely_slip(mark: Mark, marks: list[Mark], replay: Replay, m: int | None) -> str | None:
    node, given = mark.answer.node, mark.answer.value.astype(float)
    follows = mark.scale * mark.expected[node]
    if not mark.answer.fits:
        return in_shape(given.shape, node.shape, (given, follows))
    found = mark.against(follows if np.isfinite(follows).any() else mark.right)
    if not found.members.size:
        return None
    steps = _steps_to(node, {other.answer.node for other in marks}, replay)

    def in_steps(slips: Callable[[Node, int], Iterator[Slip]]) -> Iterator[str]:
        return explaining((step, k, slip) for step, k in steps for slip in slips(step, k))

    def explaining(slips: Iterator[tuple[Node, int, Slip]]) -> Iterator[str]:
        for step, k, (text, share) in slips:
            change = share - replay.share(step, k, mark.expected[step])
            changes = replay.passed_back(replay.graph.inputs[step][k], change)
            if found.fits(np.ravel(follows + mark.scale * changes.get(node, 0))[found.members]):
                yield text

    tests = (
        _not_finite(found, steps, replay),
        _copied(mark, marks),
        explaining(_in_dropout(steps, mark, replay)),
        _in_mean(found, mark, m),
        in_values(found, ()),
        in_arrangement(found),
        in_steps(lambda step, k: _in_term(step, k, mark, replay, m)),
        in_steps(lambda step, k: _in_step(step, k, mark, replay)),
        _passed_on(mark, marks, steps),
        in_sums(found),
        in_steps(lambda step, k: _in_factors(step, k, mark, marks, replay)),
        in_parts(found),
    )
    return next(itertools.chain(*tests), None)


def _steps_to(node: Node, lines: set[Node], replay: Replay) -> list[tuple[Node, int]]:
    """The rules that take the gradients of earlier `lines` to `node`, nearest first."""
    steps: list[tuple[Node, int]] = []
    queue = [node]
    for x in queue:
        for step, k in replay.uses[x]:
            if step in replay.gradients and len(steps) < MOST_STEPS:
                steps.append((step, k))
                queue += [step] if step not in lines and step not in queue else []
    return steps


def _not_finite(found: Comparison, steps: list[tuple[Node, int]], replay: Replay) -> Iterator[str]:
    bad = ~np.isfinite(found.gradient)
    if not bad.any():
        return
    around = dict.fromkeys(x for step, k in steps for x in (replay.graph.inputs[step][k], step))
    for x in (x for x in around if x in replay.graph.names):
        value, name = replay.value(x), replay.name(x)
        saturated = (value == 0) | (abs(value) == 1)
        if not (saturated[bad].all() if x.shape == bad.shape else saturated.any()):
            continue
        if x.op is OPS["tanh"]:
            yield f"NaN where {name} saturates: tanh from exponentials overflows, so use np.tanh"
        elif x.op in (OPS["sigmoid"], OPS["softmax"], OPS["divide"]) and 0 <= value.min() <= value.max() <= 1:
            yield (
                f"NaN where {name} has rounded to exactly 0 or 1, so that the log loss divides 0 by 0: "
                "go straight to the gradient of the logits, in which that cancels"
            )


def _copied(mark: Mark, marks: list[Mark]) -> Iterator[str]:
    given = mark.answer.value
    for other in marks:
        if other is mark or other.answer.node.op or other.right.size != given.size or not np.any(given):
            continue
        if other.status != "wrong" and np.array_equal(other.answer.value.ravel(), given.ravel()):
            yield f"the gradients are mixed up: this one is the same as {other.answer.key}"
        if other.status == "wrong" and np.allclose(other.right.ravel(), given.ravel(), 1e-6, 0):
            yield f"the gradients are mixed up: this is the right value for {other.answer.key}"


def _passed_on(mark: Mark, marks: list[Mark], steps: list[tuple[Node, int]]) -> Iterator[str]:
    """An activation that is spelled out takes several steps, which are then left out together."""
    above = {step for step, _ in steps}
    for other in (other.answer for other in marks if other.answer.node in above):
        if np.array_equal(other.value, mark.answer.value):
            yield f"a link of the chain rule is left out: this is {other.key} itself"


def _in_mean(found: Comparison, mark: Mark, m: int | None) -> Iterator[str]:
    if m and m > 1 and (scaled := found.factor()):
        factor, doubt = scaled
        if abs(factor / m - 1) < doubt:
            yield f"a division by m is missing: it is {m} times too large, and the cost is a mean over {m}"
        if abs(factor * m - 1) < doubt:
            yield f"a division by m too many, or a mean used for a sum: it is {m} times too small"


def _in_dropout(
    steps: list[tuple[Node, int]], mark: Mark, replay: Replay
) -> Iterator[tuple[Node, int, Slip]]:
    scalings = [(step, k, found[1]) for step, k in steps if (found := replay.scaled_input(step))]
    if all(factor.all() for _, _, factor in scalings):
        return  # there is no mask
    for step, k, factor in scalings:
        if factor.max() > 1 and (factor[factor != 0] == factor.max()).all():
            keep, kept = 1 / factor.max(), mark.expected[step] * (factor != 0)
            yield (
                step,
                k,
                (f"dropout's rescaling is left out: divide by {keep:g}, the keep probability", kept),
            )
            mixed = f"dropout's probabilities are mixed up: divide by {keep:g}, that of keeping a unit"
            yield step, k, (mixed, kept / (1 - keep))
        if not factor.all():
            unmasked = mark.expected[step] * factor.max()
            yield step, k, ("the mask is left out: a unit that is dropped passes nothing back", unmasked)


def _in_term(step: Node, k: int, mark: Mark, replay: Replay, m: int | None) -> Iterator[Slip]:
    """A value that is used several times gets a term from each use."""
    source, g = replay.graph.inputs[step][k], mark.expected[step]
    if len({user for user, _ in replay.uses[source] if user in replay.gradients}) < 2:
        return
    own, what = replay.share(step, k, g), _describe(step, replay)
    term = sum(replay.share(step, j, g) for j, x in enumerate(replay.graph.inputs[step]) if x is source)
    yield f"a term is missing: {replay.name(source)} also reaches the cost through {what}", own - term
    factors = {-1.0: "has the wrong sign", 2.0: "is twice too large", 0.5: "is half of what it should be"}
    if m and m > 2:
        factors |= {m: "lacks a division by m", 1 / m: "has a division by m too many"}
    for factor, fault in factors.items():
        yield f"the term that comes through {what} {fault}", own + (factor - 1) * term


def _lookalikes(node: Node, among: Collection[Node], replay: Replay) -> list[Node]:
    """The named values of its shape, nearest first."""
    place = {x: i for i, x in enumerate(replay.graph.nodes)}
    alike = [x for x in among if x is not node and x.shape == node.shape and x in replay.graph.names]
    return sorted(alike, key=lambda x: abs(place[x] - place[node]))[:MOST_LOOKALIKES]


def _in_factors(step: Node, k: int, mark: Mark, marks: list[Mark], replay: Replay) -> Iterator[Slip]:
    """A rule that is right in form, with a factor turned over or mistaken for another."""
    inputs, g = replay.graph.inputs[step], mark.expected[step]
    if math.prod(inputs[k].shape) < 2:
        return  # some candidate would fit one number by chance
    if step.op is OPS["matmul"]:
        factor, operands = inputs[1 - k], replay.operands(step)
        others = {
            f"{replay.name(x)} stands where {replay.name(factor)} belongs": replay.value(x)
            for x in _lookalikes(factor, replay.graph.names, replay)
        }
        if _is_square(factor):
            others = {
                f"a missing or extra transpose of {replay.name(factor)}": replay.value(factor).T
            } | others
        for text, operands[2 - k] in others.items():
            yield text, replay.share(step, k, g, operands)
        if _is_square(inputs[k]):
            yield "the matrix product is transposed: swap its factors", replay.share(step, k, g).T
    elif step.op is OPS["add"] and _is_square(step) and inputs[k].shape != step.shape:
        yield "a sum along the wrong axis", replay.share(step, k, g.T)
    keys = {x.answer.node: x.answer.key for x in itertools.takewhile(lambda x: x is not mark, marks)}
    for x in _lookalikes(step, keys, replay) if step in keys else ():
        yield f"{keys[x]} stands where {keys[step]} belongs", replay.share(step, k, mark.expected[x])


def _is_square(node: Node) -> bool:
    return len(node.shape) == 2 and node.shape[0] == node.shape[1]


def _in_step(step: Node, k: int, mark: Mark, replay: Replay) -> Iterator[Slip]:
    assert step.op is not None
    source, g, operands = replay.graph.inputs[step][k], mark.expected[step], replay.operands(step)
    name, what = replay.name(source), _describe(step, replay)
    if source.shape == step.shape and step.op is not OPS["matmul"]:
        yield f"a link of the chain rule is left out: the derivative of {what}", g
    if source.shape == step.shape and len(operands) == 2:
        out, x = operands
        wrong_place = f"the derivative of {what} is taken at the wrong value"
        with suppress(ArithmeticError, ValueError):
            again = [step.op(out, **step.params), out]
            yield f"{wrong_place}: at its result, and not at {name}", replay.share(step, k, g, again)
        yield f"{wrong_place}: {name} stands where the result belongs", replay.share(step, k, g, [x, x])
        for formula, slope in SLOPES.items():
            yield f"the wrong derivative for {what}: this is {formula}", g * slope(out)
    for labels in replay.graph.names:
        value = replay.value(labels)
        if labels.shape == source.shape and not labels.op and set(np.unique(value)) == {0, 1}:
            share = replay.share(step, k, g)
            for label in (0, 1):
                text = f"wrong sign where {replay.name(labels)} is {label}: that term of the loss, or of its"
                yield f"{text} derivative, lacks a minus", np.where(value == label, -share, share)


def _describe(step: Node, replay: Replay) -> str:
    assert step.op is not None
    call = f"{step.op.name}({', '.join(_operand(x, replay) for x in replay.graph.inputs[step])})"
    return f"{replay.name(step)} = {call}" if step in replay.graph.names else call


def _operand(node: Node, replay: Replay) -> str:
    number = not node.shape and not node.op
    return replay.graph.names.get(node) or (f"{replay.value(node):g}" if number else "...")
