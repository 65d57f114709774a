"""From one faulty entry to the whole picture: how many elements are off, and what slip would do that."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .problem import Array, Problem
from .search import STEPS
from .slopes import SAFETY, Slopes, along_axis, along_direction, ladder, steps_for
from .verdict import Entry


class Survey(NamedTuple):
    """Both gradients of some elements of one input, for the problem's usual upstream gradient."""

    problem: Problem
    slot: int
    members: Array  # positions in the flat vector
    numerical: Array
    tolerance: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.problem.inputs.slots[self.slot].shape

    @property
    def whole(self) -> bool:
        return len(self.members) == self.problem.inputs.slots[self.slot].size

    @property
    def analytic(self) -> Array:
        return self.problem.gradient[self.members]

    @property
    def off(self) -> Array:
        return ~(abs(self.analytic - self.numerical) <= self.tolerance)

    def fits(self, guess: Array, given: Array | None = None) -> bool:
        """Whether `guess`, which is made from the numerical gradient, is what the analytic one gave."""
        given = self.analytic if given is None else given
        sharp = self.tolerance <= 1e-3 * abs(self.numerical).max()
        if not (sharp & self.off).any():
            return False
        # It must explain the disagreement, and not merely be as close as the right gradient is.
        disagreement = abs(self.analytic - self.numerical)[sharp & self.off].max()
        slack = 1e-4 * abs(given) + self.tolerance[sharp].max() * len(given)
        return bool((abs(np.ravel(guess) - given) <= np.minimum(slack, disagreement / 100))[sharp].all())


def survey(problem: Problem, i: int) -> Survey:
    """Measure the input that holds element `i`: all of it if that is affordable, else a sample."""
    slot = problem.inputs.position(i)
    span, rng = problem.inputs.spans[slot], np.random.default_rng(3)
    members, u = np.arange(span.start, span.stop), problem.upstream
    if len(members) > 1 and problem.is_elementwise(span):
        numerical, tolerance = _elementwise(problem, span)
    else:
        affordable = int(np.clip(600_000 // (problem.x.size + problem.y.size), 4, 400))
        if len(members) > affordable:
            members = np.union1d(rng.choice(members, min(affordable, 64), replace=False), [i])
        numerical, tolerance = np.transpose([_element(problem, int(k), u) for k in members])
    return Survey(problem, slot, members, numerical, tolerance + problem.rtol * abs(numerical))


def _interval(slopes: Slopes) -> tuple[Array, Array]:
    """The middle and the half-width of what each output's derivative may be."""
    left, right, best = slopes.left, slopes.right, slopes.best
    middle = np.where(slopes.kink, (left.value + right.value) / 2, best.value)
    wide = abs(left.value - right.value) / 2 + SAFETY * (left.error + right.error)
    return middle, np.where(slopes.kink, wide, SAFETY * best.error)


def _element(problem: Problem, i: int, u: Array) -> tuple[float, float]:
    size = abs(problem.x[i]) or 1.0
    for steps in (ladder(size * 2.0**-5, size * 2.0**-19), steps_for(problem.x[i])):
        slopes = along_axis(problem, i, steps)
        middle, width = _interval(slopes)
        moved = slopes.span > 0
        value, tolerance = u @ middle, abs(u[moved]) @ width[moved] if moved.any() else width.min()
        if tolerance <= 1e-6 * abs(value):
            break
    return value, tolerance


def _elementwise(problem: Problem, span: slice) -> tuple[Array, Array]:
    x, v = problem.x[span], np.zeros(problem.x.size)
    value, tolerance = np.zeros(x.size), np.full(x.size, np.inf)
    for scale in (np.maximum(abs(x), 1), abs(x)):
        blunt = ~(tolerance <= 1e-6 * abs(value)) & (scale > 1e-290)
        if blunt.any():
            v[span] = np.where(blunt, np.ldexp(0.6875, np.frexp(scale)[1] - 1), 0)
            middle, width = _interval(along_direction(problem, v, STEPS)) / v[span]
            better = blunt & (width < tolerance)
            value[better], tolerance[better] = middle[better], width[better]
    return problem.upstream * value, abs(problem.upstream) * tolerance


def cause(found: Survey, entry: Entry, sizes: set[int]) -> str | None:
    """The first slip that explains the pattern. `sizes` are the lengths of the axes in play."""
    tests = (_values(found, sizes), _arrangement(found), _part(found), _link(found, entry))
    return next(itertools.chain(*tests), None)


def misused_upstream(problem: Problem) -> str | None:
    odd = problem.nonlinear()
    if not odd.any():
        return None
    if np.array_equal(problem.gradient[odd], problem.pull(-2 * problem.upstream)[odd]):
        return "the upstream gradient is ignored: the rule's result must be multiplied by g"
    return "the upstream gradient is partly ignored, or misused: each term must have exactly one factor g"


def _values(found: Survey, sizes: set[int]) -> Iterator[str]:
    analytic, numerical = found.analytic, found.numerical
    if not np.isfinite(analytic).all():
        yield "the rule gives NaN or infinity, but the derivative is finite: look for 0/0 or an overflow"
    if not analytic.any():
        yield "the gradient is all zeros: a term is missing, or the graph is cut (.data, .item(), .detach())"
    k = int(np.argmax(abs(numerical) / found.tolerance))
    factor = analytic[k] / numerical[k]
    slack = abs(factor) * found.tolerance + min(1e-4, abs(factor - 1) / 10) * abs(analytic)
    slack += 1e-4 * abs(analytic[k] - numerical[k])  # the survey does not look for hidden rounding
    scaled = (abs(analytic - factor * numerical) <= slack).all() and 0 < abs(factor) < np.inf
    if scaled and found.off[k] and (found.off.sum() > 1 or len(analytic) == 1):
        yield from _factor(float(factor), sizes, np.sum(abs(analytic - numerical) > slack) > 1)


def _factor(factor: float, sizes: set[int], sure: bool) -> Iterator[str]:
    if abs(factor + 1) < 1e-4:
        yield "wrong sign: the gradient is -1 times the right one"
    size = max(abs(factor), 1 / abs(factor))
    n, large = round(size), abs(factor) > 1
    if n > 1 and abs(size - n) < 1e-4 * n and (n in sizes or n <= 100):
        text = f"a constant factor: the gradient is {n} times too {'large' if large else 'small'}"
        text += ", with the wrong sign" if factor < 0 else ""
        if n in sizes and n > 2:
            slip = "missing, or a sum used for a mean" if large else "too many, or a mean used for a sum"
            text += f". {n} is the length of an axis: is a division by m {slip}?"
        yield text
    if sure:
        yield f"a constant factor: the gradient is {factor:.7g} times the right one"


def _arrangement(found: Survey) -> Iterator[str]:
    problem, shape = found.problem, found.shape
    span = problem.inputs.spans[found.slot]
    given = problem.gradient[span].reshape(shape)
    if len(shape) > 1 and shape[-1] > 1 < shape[-2]:
        swapped = (*shape[:-2], shape[-1], shape[-2])
        if found.fits(found.numerical, given.reshape(swapped).mT.ravel()[found.members - span.start]):
            yield "a transpose: the gradient is the transpose of the right one"
    if given.size == problem.y.size > 1:  # g @ W for g @ W.T applies the Jacobian instead of its transpose
        v = np.zeros(problem.x.size)
        v[span] = problem.upstream
        if found.fits(along_direction(problem, v, STEPS).best.value[found.members - span.start]):
            yield "a missing transpose: the rule multiplies g by the Jacobian, and not by its transpose"
    for other, place in zip(problem.inputs.slots, problem.inputs.spans):
        if place != span and other.size == given.size:
            theirs = problem.gradient[place][found.members - span.start]
            if found.analytic.size > 1 and found.fits(found.numerical, theirs):
                yield f"the gradients are mixed up: the right one is given for {other.name}"
            if np.array_equal(theirs, found.analytic):
                yield f"the gradients are mixed up: this one is the same as that of {other.name}"
    if found.whole and given.size > 1:
        yield from _sums(found, found.numerical.reshape(shape))


def _sums(found: Survey, right: Array) -> Iterator[str]:
    if found.fits(np.full(right.shape, right.sum())):
        yield f"a sum over the wrong axes: every element holds the sum of all. {keep_axes(right.shape)}"
    for axis in range(right.ndim):
        if found.fits(np.broadcast_to(right.sum(axis, keepdims=True), right.shape)):
            yield f"a sum over the wrong axis: the gradient was also summed over axis {axis}"
    if found.fits(np.sort(right, axis=None), np.sort(found.analytic)):
        yield "the right values in the wrong places: look at a transpose, a reshape or an index"
    total = abs(found.analytic.sum() - right.sum())
    if total <= found.tolerance.sum() < 1e-3 * abs(right.sum()) and found.off.sum() > 1:
        yield "a sum over the wrong axis: the total is right, but it is shared out wrongly"


def _part(found: Survey) -> Iterator[str]:
    problem, off = found.problem, found.off
    if problem.y.size > len(found.members) and found.whole and off.any():
        # An input that is broadcast gets a share from many outputs. Are some of them simply left out?
        i = int(found.members[np.argmax(off)])
        slopes = along_axis(problem, i, steps_for(problem.x[i])).best
        moved = np.flatnonzero(abs(slopes.value) > 1e3 * slopes.error)[:32]
        given = np.array([problem.pull(problem.unit(j))[i] for j in moved])
        right = np.isclose(given, slopes.value[moved], rtol=1e-3, atol=0)
        if right.any() and not right.all() and not given[~right].any():
            yield "a missing sum: several outputs use this input, and only some of their shares are added"
    if not off.all() and not found.analytic[off].any():
        yield "the gradient is 0 in places where it should not be: look at a mask, a cut-off or an index"
    gap = found.analytic - found.numerical
    if len(gap) > 2 and found.fits(found.numerical + gap.mean()) and np.ptp(gap) < 1e-3 * abs(gap.mean()):
        yield f"a constant term: every element is off by {gap.mean():.4g}"


def _link(found: Survey, entry: Entry) -> Iterator[str]:
    """The rule and the function may differ on whether this output depends on this input at all."""
    if found.problem.y.size == 1:
        return
    if entry.analytic == 0:
        yield "a missing sum or term: this output depends on this input, but the rule passes nothing back"
    if entry.distance(0) <= entry.tolerance and found.numerical[found.members == entry.i].any():
        yield "a sum over the wrong axis, or a wrong index: this output does not depend on this input"


def keep_axes(shape: tuple[int, ...]) -> str:
    """How to sum a gradient down to `shape`."""
    axes = [k for k, n in enumerate(shape) if n == 1]
    if not axes:
        return "Sum only over the axis of the examples."
    return f"Sum with axis={axes[0] if len(axes) == 1 else tuple(axes)}, keepdims=True."


def shape_cause(given: tuple[int, ...], wanted: tuple[int, ...]) -> str | None:
    if np.prod(given) == 1:
        return f"a sum over the wrong axes: it was summed over all entries. {keep_axes(wanted)}"
    if given == tuple(n for n in wanted if n != 1):
        return "a sum without keepdims=True"
    if given == wanted[::-1]:
        return "a transpose" + (", or a sum over the wrong axis" if 1 in wanted else "")
    if len(given) >= len(wanted) and all(n in (1, m) for n, m in zip(wanted[::-1], given[::-1])):
        return "a missing sum over the axes along which the input was broadcast"
    return "a sum over the wrong axis" if 1 in wanted or len(wanted) == 1 else None
