"""What slip would give a wrong gradient: those of `patterns`, and those that take experiments to tell."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from .patterns import in_arrangement, in_parts, in_sums, in_values
from .problem import Array, Problem, signed
from .search import STEPS
from .slopes import along_axis, along_direction, steps_for
from .survey import Survey, interval, survey
from .verdict import Entry

MOST_WORK = 2_000_000  # outputs times all elements: beyond it, the outputs are not gone through one by one


def cause(found: Survey, entry: Entry, sizes: set[int]) -> str | None:
    """The first slip that explains the pattern. `sizes` are the lengths of the axes in play."""
    tests = (
        in_values(found, sizes),
        in_arrangement(found),
        _symmetry(found),
        _transposed_jacobian(found),
        _transposed_upstream(found),
        _other_input(found),
        in_sums(found),
        _shares(found, entry),
        in_parts(found),
    )
    return next(itertools.chain(*tests), None)


def misused_upstream(problem: Problem, slot: int) -> str | None:
    span = problem.inputs.spans[slot]
    odd = problem.nonlinear()[span]
    if not odd.any():
        return None
    if np.array_equal(problem.gradient[span][odd], problem.pull(-2 * problem.upstream)[span][odd]):
        return "the upstream gradient is ignored: the rule's result must be multiplied by g"
    return "the upstream gradient is partly ignored, or misused: each term must have exactly one factor g"


def _direction(found: Survey, part: Array) -> Array:
    v = np.zeros(found.problem.x.size)
    v[found.span] = np.ravel(part)
    return v


def _symmetry(found: Survey) -> Iterator[str]:
    """A formula for symmetric matrices says nothing of a change to one entry alone."""
    problem, shape = found.problem, found.gradient.shape
    x = problem.x[found.span].reshape(shape)
    if len(shape) < 2 or not shape[-1] == shape[-2] > 1 or not np.allclose(x, x.mT, 1e-6, 0):
        return
    rng, name = np.random.default_rng(7), problem.inputs.slots[found.slot].name
    noise = signed(rng, x.size).reshape(shape) * abs(x).max() / 16
    v = _direction(found, noise + noise.mT)
    middle, width = interval(along_direction(problem, v, STEPS))
    miss = abs(problem.gradient[found.span] @ v[found.span] - problem.upstream @ middle)
    size = np.linalg.norm((found.given - found.right) * v[found.span][found.members])
    if not miss + abs(problem.upstream) @ width <= 1e-3 * size:
        return
    text = "the two agree on symmetric changes, and differ only in how they share between [i, j] and [j, i]"
    for read, unread in (("lower", np.triu(noise, 1)), ("upper", np.tril(noise, -1))):
        if not problem.change(problem.x + _direction(found, unread)).any():
            text = f"only the {read} triangle of {name} is read, and the two agree on symmetric changes"
    yield f"{text}. If {name} is always symmetric, the gradient serves: check f(({name} + {name}.T) / 2)"


def _transposed_jacobian(found: Survey) -> Iterator[str]:
    """`g @ W` for `g @ W.T` applies the Jacobian instead of its transpose."""
    problem = found.problem
    if found.gradient.size == problem.y.size > 1 and found.off.mean() > 0.01:
        slopes = along_direction(problem, _direction(found, problem.upstream), STEPS)
        if found.fits(slopes.best.value[found.members]):
            yield "a missing transpose: the rule multiplies g by the Jacobian, and not by its transpose"


def _transposed_upstream(found: Survey) -> Iterator[str]:
    """If the rule is right for the transpose of `g`, it has left one out, or reshaped in its place."""
    problem, shape = found.problem, found.problem.outputs.slots[0].shape
    if len(problem.outputs.slots) == 1 and len(shape) == 2 and min(shape) > 1:
        for g in (problem.upstream.reshape(shape).T, problem.upstream.reshape(shape[::-1]).T):
            if found.fits(found.right, problem.pull(g.ravel())[found.span][found.members]):
                yield "a missing transpose: the rule is right if g is transposed first"


def _other_input(found: Survey) -> Iterator[str]:
    problem = found.problem
    for other, place in zip(problem.inputs.slots, problem.inputs.spans):
        if place != found.span and other.size == found.gradient.size:
            theirs = problem.gradient[place][found.members]
            if np.array_equal(theirs, found.given):
                yield f"the gradients are mixed up: this one is the same as that of {other.name}"
            if (
                found.fits(found.right, theirs)
                and found.whole
                and found.fits(survey(problem, place.start).right)
            ):
                yield f"the gradients are mixed up: this one and that of {other.name} have changed places"


def _shares(found: Survey, entry: Entry) -> Iterator[str]:
    """Compare the outputs that move with this input and those whose upstream gradient reaches it."""
    problem, i = found.problem, entry.i
    if problem.y.size == 1 or problem.y.size * (problem.x.size + problem.y.size) > MOST_WORK:
        return
    slopes = along_axis(problem, i, steps_for(problem.x[i])).best
    given = np.array([problem.pull(problem.unit(j))[i] for j in range(problem.y.size)])
    moves, adds = abs(slopes.value) > 1e3 * slopes.error, given != 0
    right = np.isclose(given, slopes.value, rtol=1e-3, atol=0)
    if adds.any() and right[adds].all() and (moves & ~adds).any():
        yield "a missing sum or term: several outputs use this input, and only some of their shares are added"
    if len(problem.outputs.slots) == 1:
        due, summed = (_axes_of(mask.reshape(problem.outputs.slots[0].shape)) for mask in (moves, adds))
        if due and summed and due.isdisjoint(summed):
            axes = [", ".join(map(str, sorted(axes))) for axes in (summed, due)]
            yield f"a sum over the wrong axis: g is summed along axis {axes[0]}, where axis {axes[1]} is due"


def _axes_of(mask: Array) -> set[int]:
    """The axes along which `mask` runs, if it marks one whole row, column or slab."""
    places = np.nonzero(mask)
    axes = {axis for axis, place in enumerate(places) if len(np.unique(place)) > 1}
    return axes if mask.sum() == math.prod(mask.shape[axis] for axis in axes) else set()
